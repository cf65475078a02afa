# @package _global_
# What all concept methods share.
defaults:
  - /settings/concepts@method
  - _self_
  - override /model: minilm
  - override /dataset: ag_news

method:
  task: classification
  kind: ${if_flawed:cues,concepts}
  version: 1  # a method raises its own when a change to its code alters its results
  concepts: ${by_task:20}  # with over 20 classes, two for each
  needs: [activations]
  controls: >-
    ${pick:${.kind},[pca,kmeans,random_concepts,class_level,class_split,class_random],{
    cues:[association,rarity,random_cues]}}
  control_settings:
    concepts: ${method.concepts}
  extras: []
