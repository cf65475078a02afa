# @package _global_
defaults:
  - /schema/method/concepts@method
  - /family/concepts
  - _self_

method:
  name: class_random
  description: "Control: each class ranked along random directions"
  _target_: benchmark.methods.concepts.groups.ClassRandom
  traits: [splits_classes]
