# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/sources
  - _self_

method:
  name: word_overlap
  description: "Control: the words that a source shares with the statement"
  _target_: benchmark.methods.sources.controls.WordOverlap
