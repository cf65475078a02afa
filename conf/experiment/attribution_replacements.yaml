# @package _global_
defaults:
  - override /model: minilm
  - override /dataset: sst2
  - override /method: occlusion

description: Does the ranking survive? Six explainers scored with padding, masking and deletion, on a CPU
dataset:
  explain_size: ${by_scale:12,50,500}
method:
  extras: []  # no SeqPG: it removes no tokens, so the replacement cannot change it
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      evaluator.replacement: pad,mask,delete
      method: attention,rollout,saliency,input_x_gradient,integrated_gradients,occlusion
