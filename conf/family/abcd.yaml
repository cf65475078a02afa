# @package _global_
# CLEANN's search on a graph that is learnt from attention.
defaults: [/family/cleann, _self_]

method:
  alpha: 0.01
  n_eff: null  # the model's hidden size
  schedule: sequential
  ordered: null  # true for a decoder
  selection_rules: true
  one_sided: false
  noise: independent
  numbering: position
  max_order: 8
  max_range: null
  max_graph_seconds: null
  control_settings:
    alpha: ${method.alpha}
    n_eff: ${method.n_eff}
    schedule: ${method.schedule}
    ordered: ${method.ordered}
    selection_rules: ${method.selection_rules}
    one_sided: ${method.one_sided}
    noise: ${method.noise}
    numbering: ${method.numbering}
    max_order: ${method.max_order}
    max_range: ${method.max_range}
    max_graph_seconds: ${method.max_graph_seconds}
