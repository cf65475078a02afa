defaults:
  - /schema/model/classifier@_here_
  - /recipe/encoder@_here_
  - /resources/large
  - _self_

name: deberta
description: DeBERTa-v3-large, 435M encoder
path: microsoft/deberta-v3-large
default_scale: paper
training:
  steps: ${by_scale:null,null,${pick:${dataset.name},30000,{imdb:10000,tweet_eval_offensive:10000,tweet_eval_sentiment:20000}}}
  batch_size: ${by_scale:16,16,${pick:${dataset.name},4,{imdb:2}}}
