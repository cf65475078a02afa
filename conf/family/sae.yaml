# @package _global_
defaults:
  - concepts
  - _self_

method:
  k: 10
  expansion: 2  # features per hidden unit
  lr: ${by_scale:1e-2,1e-3,5e-5}  # falls to a hundredth along a cosine
  dead_after: 100  # idle steps before a feature gets ghost gradients; null: never
