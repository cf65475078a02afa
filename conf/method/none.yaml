# @package _global_
defaults:
  - /schema/method/drawn_maps@method
  - /family/distill
  - _self_

method:
  name: none
  description: "Control: the student with no maps"
  maps: none
  controls: []
