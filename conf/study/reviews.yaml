# @package _global_
# Part of causal_small: the same encoder on the starts of long texts.
defaults:
  - override /model: distilbert_sst2
  - override /dataset: imdb

model:
  max_length: 64
dataset:
  test_size: 100
  explain_size: 10
evaluator:
  stability_inputs: 1
