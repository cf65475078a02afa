# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: ag_news
  - override /method: subclasses

description: Which method leads to flaws planted in a copy of the model? Five concept and five token methods, on a CPU
fit_seeds: 3
dataset:
  shortcut: flaws
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: subclasses,classifsae_quick,ica,kmeans,pca,attention,saliency,input_x_gradient,cp_lrp,occlusion
