# @package _global_
# Part of causal_paper: BERT, tuned on IMDB.
defaults:
  - override /model: bert
  - override /dataset: imdb

dataset:
  explain_size: 1000
