# @package _global_
defaults:
  - /schema/method/bcos@method
  - /family/fine_tuning
  - _self_

method:
  name: bcos
  description: B-cos language model, which explains itself
  _target_: benchmark.methods.attribution.bcos.Bcos
  needs: [gradients]
  model_families: [bert, distilbert, roberta, xlm-roberta, camembert, modernbert, gpt2, gpt_neox, llama, mistral]
  b: 1.5
  block_b: null  # a list gives each block its own B
  start: pretrained  # or fine_tuned, or random
  loss: bce  # or cross_entropy
  relative: false  # explain the logit less the mean logit
  explanation_mode: true  # false gives plain input × gradient on the B-cos model
