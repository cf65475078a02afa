# How an encoder is tuned. On a CPU: the top two blocks and the head, for one epoch. At paper scale: all weights.
# Planted flaws take all weights and three epochs, or few pairs are learnt.
max_length: ${pick:${.tuning},${by_scale:64,128,512},{none:null,auto:null}}  # null: an untuned model keeps its own limit
tuning: ${by_scale:top_layers,${if_flawed:full,top_layers},full}
training:
  steps: ${by_scale:null,null,30000}
  epochs: ${by_scale:1,${pick:${oc.select:dataset.shortcut,null},1,{pair:3,flaws:3}},null}
  batch_size: ${by_scale:16,${if_flawed:32,16},4}
  lr: ${by_scale:1e-4,1e-4,2e-6}
  head_lr: ${by_scale:3e-3,1e-3,null}
  schedule: ${by_scale:linear,linear,cosine}
  warmup: ${by_scale:0.1,0.1,0.05}
