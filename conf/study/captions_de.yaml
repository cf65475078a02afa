# @package _global_
# Part of translation_small: German to English.
defaults:
  - override /model: marian_tiny
  - override /dataset: multi30k

dataset:
  source: de
  target: en
