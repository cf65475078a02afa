# @package _global_
defaults:
  - /schema/method/ica@method
  - /family/concepts
  - _self_

method:
  name: ica
  description: Independent component analysis
  _target_: benchmark.methods.concepts.ica.ICA
  traits: [linear]
