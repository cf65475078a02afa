# @package _global_
defaults:
  - /schema/method/abcd@method
  - /family/abcd
  - _self_

method:
  name: shuffled_graph
  description: "Control: CLEANN on ABCD's graph with its tokens shuffled"
  _target_: benchmark.methods.causal.controls.ShuffledGraph
