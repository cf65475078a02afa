defaults:
  - /schema/model/classifier@_here_
  - /recipe/encoder@_here_
  - _self_

name: bert
description: BERT-base, 110M encoder
path: google-bert/bert-base-uncased
default_scale: paper
training:
  steps: ${by_scale:null,null,${pick:${dataset.name},30000,{tweet_eval_offensive:15000,tweet_eval_sentiment:45000}}}
