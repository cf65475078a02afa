# @package _global_
defaults:
  - /schema/method/drawn_maps@method
  - /family/distill
  - _self_

method:
  name: random
  description: "Control: maps of uniform noise"
  maps: random
