defaults:
  - /schema/dataset/texts@_here_
  - /recipe/sample@_here_
  - _self_

name: ag_news
description: News in 4 classes
hub_id: fancyzhx/ag_news
class_names: [World, Sports, Business, SciTech]
train_rows: 120000
test_rows: 7600
longest: 320
