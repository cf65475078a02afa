# @package _global_
defaults:
  - /schema/method/random_tokens@method
  - /family/attribution
  - _self_

method:
  name: random_tokens
  description: "Control: random scores"
  _target_: benchmark.methods.attribution.random_tokens.RandomTokens
  draws: ${by_scale:2,3,5}
