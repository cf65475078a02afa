defaults:
  - /schema/dataset/parallel@_here_
  - /recipe/pairs@_here_
  - _self_

name: opus_ar_en
description: OPUS-100, Arabic to English
hub_id: Helsinki-NLP/opus-100
hub_config: ar-en
source: ar
target: en
