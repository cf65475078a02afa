defaults:
  - /schema/dataset/parallel@_here_
  - /recipe/pairs@_here_
  - _self_

name: multi30k
description: Multi30k, 29,000 image captions in English, German and French
hub_id: bentrevett/multi30k  # this copy has no French
source: en
target: de
