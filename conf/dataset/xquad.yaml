defaults:
  - /schema/dataset/xquad@_here_
  - _self_

name: xquad
description: Questions on Wikipedia paragraphs among distractors, with the sentence that holds each answer
train_share: 0.25
train_size: ${by_scale:4,36,null}
