# @package _global_
defaults:
  - override /model: t5_small
  - override /dataset: multi30k

method:
  task: translation
  version: 1  # a method raises its own when a change to its code alters its results
  extras: []
