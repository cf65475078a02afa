defaults:
  - /schema/model/teacher@_here_
  - /resources/large
  - _self_

name: mbart
description: mBART-50, 610M, tuned to translate between 50 languages
path: facebook/mbart-large-50-many-to-many-mmt
default_scale: paper
