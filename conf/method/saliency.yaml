# @package _global_
defaults:
  - /schema/method/gradient@method
  - /family/attribution
  - _self_

method:
  name: saliency
  description: The gradient at the embeddings
  _target_: benchmark.methods.attribution.gradients.Saliency
  needs: [gradients]
  reduction: l2  # over the hidden axis: l2 or sum
