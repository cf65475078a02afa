defaults:
  - /schema/model/teacher@_here_
  - /resources/large
  - _self_

name: mbart_pretrained
description: mBART-50 as pretrained, which the authors' code names; it has maps, but does not translate
path: facebook/mbart-large-50
translates: false
default_scale: paper
