# @package _global_
# Part of causal_small: an encoder on short texts.
defaults:
  - override /model: distilbert_sst2
  - override /dataset: sst2

dataset:
  test_size: 200
  explain_size: 200
