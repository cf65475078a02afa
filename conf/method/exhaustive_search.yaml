# @package _global_
defaults:
  - /schema/method/cleann@method
  - /family/cleann
  - _self_

method:
  name: exhaustive_search
  description: "Control: CLEANN on the complete graph, which tries every set"
  _target_: benchmark.methods.causal.controls.ExhaustiveSearch
