defaults:
  - /schema/model/classifier@_here_
  - /recipe/paper_decoder@_here_
  - /resources/large
  - _self_

name: pythia1b
description: Pythia-1B decoder
path: EleutherAI/pythia-1b
training:
  steps: >-
    ${pick:${..tuning},${by_scale:6,120,${pick:${dataset.name},30000,{tweet_eval_sentiment:40000}}},
    {soft_prompt:${by_scale:6,400,2000}}}
