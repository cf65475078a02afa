# @package _global_
defaults:
  - /schema/method/concepts@method
  - /family/concepts
  - _self_

method:
  name: class_split
  description: "Control: each predicted class cut at random"
  _target_: benchmark.methods.concepts.groups.ClassSplit
  traits: [splits_classes]
