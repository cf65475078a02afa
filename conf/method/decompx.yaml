# @package _global_
defaults:
  - /schema/method/tokens@method
  - /family/attribution
  - _self_

method:
  name: decompx
  description: Each token's part of the logit, carried through an encoder
  _target_: benchmark.methods.attribution.decompx.DecompX
  needs: [embeddings, attention]
  model_families: [bert, deberta-v2, distilbert, roberta, xlm-roberta, camembert, modernbert]
