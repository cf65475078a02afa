# @package _global_
defaults:
  - /schema/method/attributor@method
  - /family/attributor
  - _self_

method:
  name: blind_attributor
  description: "Control: an Attributor that sees positions, but no words"
  _target_: benchmark.methods.distillation.attributor.BlindAttributor
