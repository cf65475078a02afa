defaults:
  - /schema/dataset/parallel@_here_
  - /recipe/pairs@_here_
  - _self_

name: wmt_de_en
description: WMT14 news, German to English
hub_id: wmt/wmt14
hub_config: de-en
source: de
target: en
