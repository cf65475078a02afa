# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: ag_news
  - override /method: classifsae

description: The five concept methods on MiniLM and AG News, with 3 seeds, on a CPU
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      method: classifsae,topk_sae,ica,conceptshap,hi_concept
