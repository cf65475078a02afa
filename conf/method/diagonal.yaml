# @package _global_
defaults:
  - /schema/method/drawn_maps@method
  - /family/distill
  - _self_

method:
  name: diagonal
  description: "Control: maps that follow the diagonal"
  maps: diagonal
