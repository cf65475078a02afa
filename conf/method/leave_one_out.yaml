# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/sources
  - _self_

method:
  name: leave_one_out
  description: The log-probability that a statement loses without each source
  _target_: benchmark.methods.attribution.perturbing.Occlusion
