defaults:
  - /schema/model/classifier@_here_
  - /recipe/encoder@_here_
  - _self_

name: roberta
description: RoBERTa-base, 125M encoder
path: FacebookAI/roberta-base
default_scale: small
