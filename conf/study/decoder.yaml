# @package _global_
# Part of causal_small: a decoder, in whose causal graph tokens act only on later ones.
defaults:
  - override /model: pythia70m
  - override /dataset: sst2

dataset:
  test_size: 200
  explain_size: 30
evaluator:
  stability_inputs: 5
