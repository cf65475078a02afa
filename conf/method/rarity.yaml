# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/cues
  - _self_

method:
  name: rarity
  description: "Control: the rarest words of each class"
  _target_: benchmark.methods.cues.controls.Rarity
