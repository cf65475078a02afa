# @package _global_
defaults:
  - /schema/method/context_cite@method
  - /family/sources
  - _self_

method:
  name: context_cite
  description: A sparse linear fit to copies of the context with random sources deleted
  _target_: benchmark.methods.sources.context_cite.ContextCite
  masks: ${by_scale:16,64,64}
