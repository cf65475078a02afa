# @package _global_
defaults:
  - /schema/method/similarity@method
  - /family/sources
  - _self_

method:
  name: similarity
  description: "Control: how similar the embeddings of a source and the statement are"
  _target_: benchmark.methods.sources.controls.Similarity
