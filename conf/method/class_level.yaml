# @package _global_
defaults:
  - /schema/method/concepts@method
  - /family/concepts
  - _self_

method:
  name: class_level
  description: "Control: the predicted class itself"
  _target_: benchmark.methods.concepts.groups.ClassLevel
