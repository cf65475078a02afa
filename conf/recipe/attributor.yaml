# The Attributor's network and training. At paper scale, the authors' settings.
network:
  layers: ${by_scale:1,2,3}
  hidden: ${by_scale:16,64,512}
  heads: ${by_scale:2,4,8}
  dropout: ${by_scale:0.0,0.0,0.1}
training:
  epochs: ${by_scale:1,5,20}
  batch_size: ${by_scale:16,32,128}
  lr: ${by_scale:2e-3,2e-3,1e-4}
  patience: ${by_scale:null,null,3}
