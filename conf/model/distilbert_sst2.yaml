defaults:
  - /schema/model/classifier@_here_
  - /recipe/encoder@_here_
  - _self_

name: distilbert_sst2
description: DistilBERT as published for SST-2, used as it is
path: distilbert/distilbert-base-uncased-finetuned-sst-2-english
default_scale: small
tuning: none
