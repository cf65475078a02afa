# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/sources
  - _self_

method:
  name: source_position
  description: "Control: the earlier a source, the higher its score"
  _target_: benchmark.methods.sources.controls.SourcePosition
