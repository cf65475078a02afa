# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: ag_news
  - override /method: bcos

description: B-cos against twelve post-hoc explainers on MiniLM and AG News, on a CPU
fit_seeds: 3
dataset:
  explain_size: ${by_scale:8,50,50}
evaluator:
  seqpg_instances: ${by_scale:4,20,20}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: bcos,saloss,cp_lrp,attn_lrp,gim,attention,rollout,saliency,input_x_gradient,integrated_gradients,occlusion,decompx,lime,shapley_sampling
