defaults:
  - /schema/dataset/topics@_here_
  - _self_

name: topics
description: Generated news-like sentences with 20 known sub-topics in 4 classes
train_size: ${by_scale:200,500,20000}
test_size: ${by_scale:100,1000,5000}
