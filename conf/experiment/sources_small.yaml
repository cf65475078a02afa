# @package _global_
defaults:
  - override /model: smollm2_instruct
  - override /dataset: xquad
  - override /method: context_cite

description: Which sentences made SmolLM2-135M-Instruct give its answer? Six methods on XQuAD, on a CPU
fit_seeds: 3
model:
  precision: bfloat16  # on a CPU with no instructions for it, float32 is quicker
dataset:
  distractors: 1
  explain_size: ${by_scale:8,30,30}
  train_size: ${by_scale:4,12,12}
  max_new_tokens: 32
evaluator:
  held_out_masks: 32
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      method: leave_one_out,context_cite,attention,at2,attn_lrp,input_x_gradient
