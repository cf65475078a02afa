# @package _global_
defaults:
  - /schema/method/conceptshap@method
  - /family/conceptshap
  - _self_

method:
  name: conceptshap
  description: Concept vectors trained for completeness, with Shapley scores
  _target_: benchmark.methods.concepts.conceptshap.ConceptSHAP
  extras: ${pick:${.kind},[shapley],{cues:[]}}
  threshold: >-
    ${pick:${model.name},0.3,{
    mistral7b:${pick:${dataset.name},0.3,{ag_news:0.2,imdb:0.2,tweet_eval_sentiment:0.2}},
    llama8b:${pick:${dataset.name},0.3,{ag_news:0.2,imdb:0.2,tweet_eval_sentiment:0.1}}}}
