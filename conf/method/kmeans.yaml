# @package _global_
defaults:
  - /schema/method/concepts@method
  - /family/concepts
  - _self_

method:
  name: kmeans
  description: "Control: the nearest k-means centroid"
  _target_: benchmark.methods.concepts.groups.KMeansConcepts
