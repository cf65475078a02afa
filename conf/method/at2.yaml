# @package _global_
defaults:
  - /schema/method/at2@method
  - /family/sources
  - _self_

method:
  name: at2
  description: Attention to each source, with the heads' weights learnt on other documents
  _target_: benchmark.methods.sources.at2.At2
  needs: [attention]
  traits: [fits]
  masks: ${by_scale:8,32,32}
  steps: ${by_scale:20,1000,1000}
