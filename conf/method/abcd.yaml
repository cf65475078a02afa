# @package _global_
defaults:
  - /schema/method/abcd@method
  - /family/abcd
  - _self_

method:
  name: abcd
  description: ABCD and CLEANN; a causal graph from attention proposes the tokens to remove
  _target_: benchmark.methods.causal.abcd.Abcd
  controls: [exhaustive_search, shuffled_graph]
  extras: [diagnostics, stability]
