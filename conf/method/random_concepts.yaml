# @package _global_
defaults:
  - /schema/method/concepts@method
  - /family/concepts
  - _self_

method:
  name: random_concepts
  description: "Control: random orthonormal directions"
  _target_: benchmark.methods.concepts.linear.RandomConcepts
  traits: [linear]
