# @package _global_
# Part of translation_small: Arabic to English.
defaults:
  - override /model: marian_tiny
  - override /dataset: tatoeba_ar_en
