defaults:
  - /schema/model/classifier@_here_
  - _self_

name: custom
description: Your own classifier, LoRA adapter or bare backbone, named by model.path
path: ""
default_scale: small
tuning: auto
decoder_head: classification
training:  # for a bare backbone, or to learn a shortcut. Steps, not epochs, so that a small file is enough
  steps: ${by_scale:12,${if_flawed:400,300},5000}
  lr: 1e-4
  head_lr: 1e-3
