# @package _global_
defaults:
  - /schema/method/attention_statistics@method
  - /family/forecast
  - _self_

method:
  name: attention_statistics
  description: "Control: predicts a model's rule from attention statistics that ignore the task"
  _target_: benchmark.methods.forecast.baselines.AttentionStatistics
  trees: ${by_scale:5,300,300}
