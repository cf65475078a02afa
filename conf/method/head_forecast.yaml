# @package _global_
defaults:
  - /schema/method/head_forecast@method
  - /family/forecast
  - _self_

method:
  name: head_forecast
  description: Predicts a model's rule on unseen data from its most hierarchical attention head
  _target_: benchmark.methods.forecast.head_forecast.HeadForecast
  version: ${with_source:1,${method.scorer}}
  scorer: hierarchical  # or detector, sign_matching, or your own as module.function
  threshold: 0.8
  controls: [hyperparameters, attention_statistics]
