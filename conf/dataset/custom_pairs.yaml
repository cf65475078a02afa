defaults:
  - /schema/dataset/parallel@_here_
  - /recipe/pairs@_here_
  - _self_

name: custom
description: Your own parallel corpus, named by dataset.path. With a translation method, dataset=custom means this
