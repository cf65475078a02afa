# @package _global_
# A method that tunes all weights of its own classifier. Short runs need ten times the paper's learning rate.
defaults:
  - attribution
  - /settings/fine_tuning@method
  - _self_

method:
  traits: [fits]
  training:
    steps: ${by_scale:8,200,null}
    epochs: ${by_scale:null,null,5}
    lr: ${by_scale:1e-3,${pick:${model.name},1e-4,{minilm:3e-4}},${pick:${dataset.name},2e-5,{ag_news:3e-5}}}
  validation_size: ${by_scale:0,0,1000}
