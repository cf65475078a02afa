# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/attribution
  - _self_

method:
  name: rollout
  description: Attention multiplied through the layers
  _target_: benchmark.methods.attribution.attention.Rollout
  needs: [attention]
