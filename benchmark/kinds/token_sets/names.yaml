# How a paper names and cites this kind's methods and metrics. benchmark/report/names.py explains the keys.
methods:
  abcd: {name: ABCD + CLEANN, cite: [rohekar2023causal]}
  pure_attention: {name: Pure attention}
  smart_attention: {name: Smart attention}
  greedy_set: {name: Greedy removal}
controls:
  exhaustive_search: {name: Exhaustive search, meaning: "all sets of tokens, from the smallest up"}
  shuffled_graph: {name: Shuffled graph, meaning: the learnt graph with its tokens permuted}
metrics:
  forward_passes: {meaning: number of inputs that are run through the model for one explanation}
  comprehensiveness_over_top_k: {meaning: "probability that the prediction loses without the set, minus that without as many top-ranked tokens"}
settings:
  max_queries: at most {} sets tried
  max_queries=None: no limit on the sets tried
  max_set_size: sets of at most {} token(s)
  removal=auto: removal by padding (deletion in a decoder)
  removal=pad: removal by padding
  removal=mask: removal by the mask token
  removal=delete: removal by deletion
  abcd alpha: independence tests at level {}
  n_eff: effective sample size {}
  ranking: tokens ranked by {}
  returns=all_minimal: all smallest sets
  evaluator.stability_inputs: stability tested on {} input(s)
