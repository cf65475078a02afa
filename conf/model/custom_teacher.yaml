defaults:
  - /schema/model/teacher@_here_
  - _self_

name: custom
description: Your own T5, Marian or mBART-50, named by model.path. With a translation method, model=custom means this
path: ""
default_scale: small
