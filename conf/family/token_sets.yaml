# @package _global_
# What all searches for token sets share. docs/reference/methods.md explains the settings.
defaults:
  - /settings/token_sets@method
  - _self_
  - override /model: distilbert_sst2
  - override /dataset: sst2

method:
  task: classification, recommendation
  kind: token_sets
  version: 1  # a method raises its own when a change to its code alters its results
  needs: [attention]  # with a ranking, that method's needs instead
  max_queries: ${by_scale:20,${pick:${model.task},40,{recommendation:1000}},1000}  # a recommender's are cheap
  controls: []
  control_settings:  # a control takes those that it has
    removal: ${method.removal}
    max_queries: ${method.max_queries}
    max_seconds: ${method.max_seconds}
    layer: ${method.layer}
    head: ${method.head}
  extras: []
