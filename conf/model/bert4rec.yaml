defaults:
  - /schema/model/recommender@_here_
  - _self_

name: bert4rec
description: BERT4Rec, a 2-layer recommender that is trained from scratch
default_scale: small
# At paper scale, the authors' settings for MovieLens 1M. At small scale, chosen on movielens_small's validation items.
max_length: ${by_scale:12,30,200}
dropout: ${by_scale:0.0,0.0,0.2}
training:
  steps: ${by_scale:20,3000,400000}
  batch_size: ${by_scale:16,32,256}
  lr: ${by_scale:3e-3,3e-3,1e-4}
  warmup_steps: ${by_scale:0,100,100}
  mask_rate: ${by_scale:0.4,0.4,0.2}
