# @package _global_
defaults:
  - /schema/method/drawn_maps@method
  - /family/distill
  - _self_

method:
  name: length_only
  description: "Control: maps of ones, which tell only the target's length"
  maps: length_only
