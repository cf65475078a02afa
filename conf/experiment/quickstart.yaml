# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: topics
  - override /method: classifsae_quick

description: ClassifSAE on MiniLM and generated data, in about a minute on a CPU
