# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/cues
  - _self_

method:
  name: association
  description: "Control: the words that go most with each label"
  _target_: benchmark.methods.cues.controls.Association
