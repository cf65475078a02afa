# @package _global_
defaults:
  - /schema/method/forecast@method
  - /family/forecast
  - _self_

method:
  name: hyperparameters
  description: "Control: predicts a model's rule from its depth, heads and weight decay"
  _target_: benchmark.methods.forecast.baselines.Hyperparameters
