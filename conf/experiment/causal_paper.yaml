# @package _global_
defaults:
  - /study: paper_reviews
  - override /method: abcd

description: ABCD against the attention baselines on BERT with IMDB and BERT4Rec with MovieLens 1M; needs a GPU
scale: paper
evaluator:
  stability_inputs: 100
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      study: paper_reviews,paper_films  # a model with its dataset; see conf/study/
      method: abcd,pure_attention,smart_attention
