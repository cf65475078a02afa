# @package _global_
defaults:
  - concepts
  - /settings/conceptshap@method
  - _self_

method:
  centre: ${by_scale:null,null,false}
  steps: ${by_scale:40,12000,null}  # the paper's 100 epochs are 9,300 to 94,000 steps. Fewer lower Δf_cond
  epochs: ${by_scale:null,null,100}
  batch_size: ${by_scale:64,128,128}
  lr: ${by_scale:2e-2,3e-4,3e-4}
