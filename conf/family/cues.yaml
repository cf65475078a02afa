# @package _global_
# What the methods that only list cues share. Under dataset.shortcut=flaws, attribution and concepts give the same.
defaults:
  - override /model: minilm
  - override /dataset: ag_news

dataset:
  shortcut: flaws
method:
  task: classification
  kind: cues
  version: 1  # a method raises its own when a change to its code alters its results
  needs: [removal]
  controls: [association, rarity, random_cues]
  control_settings: {}
  extras: []
