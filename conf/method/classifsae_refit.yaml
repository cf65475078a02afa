# @package _global_
defaults:
  - /schema/method/classifsae_refit@method
  - /family/classifsae
  - _self_

method:
  name: classifsae_refit
  description: ClassifSAE's concepts with a decoder that is refitted to them alone
  _target_: benchmark.methods.concepts.classifsae.RefitClassifSAE
  centre: true
