defaults:
  - /schema/model/classifier@_here_
  - /recipe/encoder@_here_
  - _self_

name: distilbert
description: DistilBERT, 66M encoder
path: distilbert/distilbert-base-uncased
default_scale: small
