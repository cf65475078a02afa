# @package _global_
# Part of translation_small: French to English.
defaults:
  - override /model: marian_tiny
  - override /dataset: multi30k

dataset:
  source: fr
  target: en
