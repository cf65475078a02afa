# @package _global_
defaults:
  - /schema/method/pretrained_sae@method
  - /family/concepts
  - _self_

method:
  name: pretrained_sae
  description: Features of the SAELens or sparsify autoencoder in method.path; an L1 probe picks the concepts
  _target_: benchmark.methods.concepts.pretrained_sae.PretrainedSAE
  traits: [loads_sae]
  probe_inverse_strengths: ${by_scale:[0.1],[0.1],[0.01,0.1,1.0]}
  probe_steps: ${by_scale:50,200,1000}
