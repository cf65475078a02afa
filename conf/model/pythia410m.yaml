defaults:
  - /schema/model/classifier@_here_
  - /recipe/paper_decoder@_here_
  - /resources/large
  - _self_

name: pythia410m
description: Pythia-410M decoder
path: EleutherAI/pythia-410m
training:
  steps: >-
    ${pick:${..tuning},${by_scale:6,120,${pick:${dataset.name},30000,{tweet_eval_sentiment:40000}}},
    {soft_prompt:${by_scale:6,400,2000}}}
