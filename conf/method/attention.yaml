# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/attribution
  - _self_

method:
  name: attention
  description: Attention from the read-out token, the mean over heads and layers
  _target_: benchmark.methods.attribution.attention.MeanAttention
  needs: [attention]
