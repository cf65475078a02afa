# @package _global_
defaults:
  - /study: sentences
  - override /method: abcd

description: ABCD, its controls and three greedy searches on SST-2, IMDB, a decoder and MovieLens, on a CPU
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      study: sentences,reviews,decoder,films  # a model with its dataset; see conf/study/
      method: abcd,pure_attention,smart_attention,greedy_set
