# @package _global_
defaults:
  - /family/translation
  - /recipe/attributor@method
  - /recipe/teacher_maps@method
  - _self_

method:
  kind: predicted_maps
  maps: attention
  see_current_token: false
  controls: []
  control_settings:
    maps: ${method.maps}
    nodes: ${method.nodes}
    draws: ${method.draws}
    shuffles: ${method.shuffles}
    network: ${method.network}
    training: ${method.training}
