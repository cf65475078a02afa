# @package _global_
defaults:
  - override /method: head_forecast
  - _self_

description: The head rule on the authors' grid of 270 models, at half their width and a fifth of their data, on a CPU
model:
  initialisations: 5
  orders: 3
  training:
    examples: [256000, 192000, 128000]
