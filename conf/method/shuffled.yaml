# @package _global_
defaults:
  - /schema/method/distill@method
  - /family/distill
  - /recipe/teacher_maps@method
  - _self_

method:
  name: shuffled
  description: "Control: a teacher's maps with their rows in a random order"
  maps: shuffled
