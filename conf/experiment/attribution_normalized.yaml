# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: sst2
  - override /method: bcos

description: B-cos against LRP and other rivals by normalised scores, on the short sentences of SST-2, on a CPU
fit_seeds: 3
dataset:
  explain_size: ${by_scale:8,200,1000}
method:
  extras: [normalized]
evaluator:
  normalized_beam: ${by_scale:1,2,5}
  normalized_length: ${by_scale:12,20,24}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: bcos,cp_lrp,attn_lrp,gim,attention,decompx,integrated_gradients,occlusion
