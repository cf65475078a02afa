# @package _global_
defaults:
  - override /method: bcos

description: The B-cos paper's 3 encoders and 3 datasets, with every explainer; as there, tokens are ranked and LIME alone shares the metrics' mask; needs a GPU
fit_seeds: 3
scale: paper
model:
  training:  # the conventional model follows the B-cos recipe
    steps: null
    epochs: ${by_scale:1,1,5}
    batch_size: 16
    lr: ${by_scale:1e-4,1e-4,${pick:${dataset.name},2e-5,{ag_news:3e-5}}}
    schedule: linear
    warmup: 0.1
    weight_decay: 0.0
dataset:
  explain_size: ${by_scale:8,100,1000}  # sequential IG takes 50 passes for each token of each text
evaluator:
  unit: tokens
  seqpg_instances: ${by_scale:4,40,500}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: bert,distilbert,roberta
      dataset: ag_news,imdb,hatexplain
      method: bcos,saloss,attention,rollout,saliency,input_x_gradient,integrated_gradients,occlusion,decompx,lime_paper,shapley_sampling,sequential_ig
