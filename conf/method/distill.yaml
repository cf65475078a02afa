# @package _global_
defaults:
  - /schema/method/distill@method
  - /family/distill
  - /recipe/teacher_maps@method
  - _self_

method:
  name: distill
  description: A student translates with a teacher's attribution maps (method.maps) in its attention
  maps: attention
  controls: [none, diagonal]
