defaults:
  - /schema/dataset/texts@_here_
  - /recipe/sample@_here_
  - _self_

name: tweet_eval_sentiment
description: Tweets in 3 sentiment classes (contains abuse)
hub_id: cardiffnlp/tweet_eval
hub_config: sentiment
class_names: [negative, neutral, positive]
test_splits: [test, validation]
train_rows: 45615
test_rows: 14284
longest: 128
