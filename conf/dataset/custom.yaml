defaults:
  - /schema/dataset/custom@_here_
  - /recipe/sample@_here_
  - _self_

name: custom
description: Your own file, folder of split files or hub dataset, named by dataset.path
