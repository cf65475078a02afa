# @package _global_
defaults:
  - concepts
  - _self_

method:
  decoder_width: 512
  near_weight: 0.1
  far_weight: 0.5
  steps: ${by_scale:40,1200,null}
  epochs: ${by_scale:null,null,100}
  batch_size: ${by_scale:64,128,128}
  lr: ${by_scale:2e-2,3e-3,3e-4}
