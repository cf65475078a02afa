# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: topics
  - override /method: classifsae_quick

description: Which method finds 20 known sub-topics in generated text? ClassifSAE with a shortened fit, ICA and Subclasses, with 3 seeds, on a CPU
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      seed: 0,1,2
      method: classifsae_quick,ica,subclasses
