# @package _global_
# Part of causal_small: a recommender.
defaults:
  - override /model: bert4rec
  - override /dataset: movielens_small

dataset:
  explain_size: 300
