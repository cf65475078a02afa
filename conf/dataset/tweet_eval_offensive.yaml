defaults:
  - /schema/dataset/texts@_here_
  - /recipe/sample@_here_
  - _self_

name: tweet_eval_offensive
description: Tweets, offensive or not (contains abuse)
hub_id: cardiffnlp/tweet_eval
hub_config: offensive
class_names: [non-offensive, offensive]
test_splits: [test, validation]
train_rows: 11916
test_rows: 2184
longest: 256
