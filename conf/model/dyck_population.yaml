defaults:
  - /schema/model/population@_here_
  - _self_

name: dyck_population
description: Many Transformers of 1 to 3 layers, trained from scratch on parentheses
default_scale: small
# At paper scale, the authors' 270 models. At small scale, 108 narrower ones that learn faster.
layers: ${by_scale:[2],[1,2,3],[1,2,3]}
heads: ${by_scale:[4],[2,4],[2,4]}
weight_decays: [0.0, 0.001, 0.01]
initialisations: ${by_scale:1,3,5}
orders: ${by_scale:1,2,3}
width: ${by_scale:16,32,64}
training:
  examples: ${by_scale:[24000],[256000,32000],[1000000]}  # by depth: one layer learns slowly, and costs little
  batch_size: ${by_scale:32,32,8}
  lr: ${by_scale:1e-3,1e-3,1e-4}
  cooldown: ${by_scale:0.25,0.25,0.0}
