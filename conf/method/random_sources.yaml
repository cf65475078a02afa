# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/sources
  - _self_

method:
  name: random_sources
  description: "Control: random scores for sources"
  _target_: benchmark.methods.sources.controls.RandomSources
