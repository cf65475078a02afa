# @package _global_
defaults:
  - /schema/method/attributor@method
  - /family/attributor
  - _self_

method:
  name: attributor
  description: The Attributor; predicts a teacher's attribution maps (method.maps)
  _target_: benchmark.methods.distillation.attributor.Attributor
  controls: [blind_attributor]
