# @package _global_
defaults:
  - /schema/method/greedy_set@method
  - /family/token_sets
  - _self_

method:
  name: smart_attention
  description: As pure_attention, but puts back tokens that do not help
  _target_: benchmark.methods.causal.greedy.GreedySet
  procedure: smart
