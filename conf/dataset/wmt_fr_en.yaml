defaults:
  - /schema/dataset/parallel@_here_
  - /recipe/pairs@_here_
  - _self_

name: wmt_fr_en
description: WMT14 news, French to English
hub_id: wmt/wmt14
hub_config: fr-en
source: fr
target: en
