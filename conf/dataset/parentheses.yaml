defaults:
  - /schema/dataset/parentheses@_here_
  - _self_

name: parentheses
description: Generated strings of parentheses, whose labels both counting and nesting explain
train_size: ${by_scale:24000,200000,200000}
test_size: ${by_scale:100,1000,1000}
