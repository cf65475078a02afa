defaults:
  - /schema/model/tiny_teacher@_here_
  - _self_

name: marian_tiny
description: A small Marian model that is trained from scratch on the corpus, in any direction
default_scale: small
layers: ${by_scale:2,2,3}
hidden: ${by_scale:16,64,256}
heads: ${by_scale:2,4,4}
dropout: ${by_scale:0.0,0.0,0.1}
vocabulary: ${by_scale:300,4000,8000}
training:
  steps: ${by_scale:10,2500,20000}
  batch_size: ${by_scale:16,64,128}
  lr: ${by_scale:4e-3,4e-3,1e-3}
