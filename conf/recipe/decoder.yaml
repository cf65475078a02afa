# How a decoder is tuned. Choosing model.tuning=soft_prompt also switches to the soft prompt's schedule.
max_length: ${pick:${.tuning},${by_scale:96,160,2048},{none:null,auto:null}}  # null: an untuned model keeps its own limit
tuning: ${unless_prompted:full}
training:
  steps: ${pick:${..tuning},${by_scale:6,${if_flawed:750,120},30000},{soft_prompt:${by_scale:6,400,2000}}}
  batch_size: ${pick:${..tuning},${by_scale:8,8,2},{soft_prompt:${by_scale:4,4,2}}}
  lr: ${pick:${..tuning},${by_scale:3e-5,3e-5,2e-6},{soft_prompt:${by_scale:5e-2,5e-2,5e-3}}}
  schedule: ${pick:${..tuning},${by_scale:linear,linear,cosine},{soft_prompt:linear}}
  warmup: ${pick:${..tuning},${by_scale:0.1,0.1,0.05},{soft_prompt:0.0}}
  final_lr_share: ${pick:${..tuning},0.0,{soft_prompt:0.02}}
  gradient_checkpointing: ${by_scale:false,false,true}
