# @package _global_
defaults:
  - concepts
  - /settings/sae@method
  - _self_

method:
  centre: ${by_scale:true,true,false}
  # `small` keeps the paper's batch, and its lr × steps of 1. With half that batch and twice that product, RAcc can collapse.
  lr: ${by_scale:1e-2,5e-4,5e-5}
