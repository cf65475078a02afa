# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: hatexplain
  - override /method: bcos

description: Accuracy, concentration and bias of B-cos MiniLM on HateXplain, for B from 1 to 2.5, on a CPU
fit_seeds: 3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method.b: 1,1.5,2,2.5
