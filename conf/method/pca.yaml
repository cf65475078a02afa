# @package _global_
defaults:
  - /schema/method/concepts@method
  - /family/concepts
  - _self_

method:
  name: pca
  description: "Control: the top principal components"
  _target_: benchmark.methods.concepts.linear.PCA
  traits: [linear]
