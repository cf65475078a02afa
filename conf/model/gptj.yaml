defaults:
  - /schema/model/classifier@_here_
  - /recipe/paper_decoder@_here_
  - /resources/huge
  - _self_

name: gptj
description: GPT-J, 6B decoder
path: EleutherAI/gpt-j-6b
precision: bfloat16
tuning: ${unless_prompted:top_layers}  # the paper tunes all weights, which takes about 96 GB with AdamW
training:
  steps: >-
    ${pick:${..tuning},
    ${by_scale:6,120,${pick:${dataset.name},5000,{imdb:12500,tweet_eval_offensive:15000,tweet_eval_sentiment:12000}}},
    {soft_prompt:${by_scale:6,400,2000}}}
