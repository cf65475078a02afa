defaults:
  - /schema/model/classifier@_here_
  - /recipe/encoder@_here_
  - _self_

name: minilm
description: MiniLM-L6, 23M encoder; the CPU default
path: sentence-transformers/all-MiniLM-L6-v2
default_scale: small
training:
  lr: ${by_scale:3e-4,3e-4,2e-6}
  head_lr: ${by_scale:3e-3,3e-3,null}
