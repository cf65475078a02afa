# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/cues
  - _self_

method:
  name: random_cues
  description: "Control: random words of each class"
  _target_: benchmark.methods.cues.controls.RandomCues
