# @package _global_
# What the methods that only score sources share. On a dataset of contexts, /family/attribution gives the same.
defaults:
  - override /model: smollm2_instruct
  - override /dataset: xquad

method:
  task: classification
  kind: source_scores
  version: 1  # a method raises its own when a change to its code alters its results
  needs: [removal]
  controls: [random_sources, source_position, word_overlap, similarity]
  control_settings: {}
  extras: [planted]
