# @package _global_
defaults:
  - /schema/method/classifsae@method
  - /family/sae
  - _self_

method:
  name: classifsae
  description: Sparse autoencoder trained with a classifier on its concepts
  _target_: benchmark.methods.concepts.classifsae.ClassifSAE
  rate: 0.1  # γ, the share of texts on which a feature may fire for free
  reconstruction_weight: ${.rate_weight}  # λ1
  classification_weight: 1.0  # λ2
  rate_weight: 0.02  # λ3
  tail_weight: 0.0  # ours: also learn through the classifier's tail
