# @package _global_
defaults:
  - override /method: classifsae

description: The ClassifSAE paper's grid of 5 methods, 7 models and 4 datasets; needs a GPU
fit_seeds: 3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: bert,deberta,pythia410m,pythia1b,gptj,mistral7b,llama8b
      dataset: ag_news,imdb,tweet_eval_offensive,tweet_eval_sentiment
      method: classifsae,topk_sae,ica,conceptshap,hi_concept
