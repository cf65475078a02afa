# @package _global_
# What all token-attribution methods share.
defaults:
  - override /model: minilm
  - override /dataset: ag_news

method:
  task: classification
  kind: ${if_set:dataset.context,source_scores,${if_flawed:cues,token_scores}}
  version: 1  # a method raises its own when a change to its code alters its results
  needs: [removal]
  controls: >-
    ${pick:${.kind},${if_set:dataset.foil,[random_tokens,first_token,last_token],[random_tokens]},{
    source_scores:[random_sources,source_position,word_overlap,similarity],cues:[association,rarity,random_cues]}}
  control_settings: {}
  extras: ${pick:${.kind},[seqpg],{source_scores:[planted],cues:[]}}

evaluator:
  seqpg_length: ${by_scale:12,${pick:${dataset.name},25,{topics:16}},${pick:${dataset.name},25,{ag_news:50,imdb:256,topics:16}}}
  seqpg_confidence: ${by_scale:0.0,0.75,0.75}
  seqpg_instances: ${by_scale:4,40,null}
  cue_words: >-  # words that name a group and are no abuse in themselves
    ${pick:${dataset.name},[],{hatexplain:[african,africans,arab,arabs,asian,asians,black,blacks,christian,christians,
    gay,gays,hispanic,homosexual,immigrant,immigrants,islam,islamic,jew,jewish,jews,lesbian,men,mexican,mexicans,muslim,
    muslims,queer,refugee,refugees,white,whites,woman,women]}}
