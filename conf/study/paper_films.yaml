# @package _global_
# Part of causal_paper: BERT4Rec on MovieLens 1M.
defaults:
  - override /model: bert4rec
  - override /dataset: movielens_1m

dataset:
  explain_size: 1000
