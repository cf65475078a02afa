# @package _global_
# CLEANN's search, on any graph.
defaults: [/family/token_sets, _self_]

method:
  max_set_size: 8
  max_nodes: 128
  max_sets: 100000
  returns: first
  control_settings:
    max_set_size: ${method.max_set_size}
    max_nodes: ${method.max_nodes}
    max_sets: ${method.max_sets}
    returns: ${method.returns}
