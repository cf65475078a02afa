defaults:
  - /schema/dataset/contexts@_here_
  - _self_

name: custom
description: Your own file of contexts and questions, named by dataset.path
train_size: ${by_scale:4,100,null}
