# @package _global_
defaults:
  - override /method: head_forecast
  - _self_

description: The head rule on the authors' grid of 270 models, narrower and trained for less long, on a CPU
fit_seeds: 3
model:
  initialisations: 5
  orders: 3
  training:
    examples: [256000, 192000, 112000]
