# @package _global_
# What the student and its controls share; at paper scale, the authors' settings.
# docs/reference/methods.md explains them.
defaults:
  - /family/translation
  - /recipe/attributor@method.attributor
  - /settings/student@method
  - _self_

method:
  kind: translations
  _target_: benchmark.methods.distillation.distill.Distill
  site: ${by_scale:cross,cross,${pick:${method.protocol},encoder,{attributor:cross}}}
  beams: ${by_scale:1,1,4}
  length_factor: ${by_scale:1.5,1.5,null}
  student:
    style: ${by_scale:tiny,tiny,marian}
    layers: ${by_scale:1,2,6}
    hidden: ${by_scale:16,64,512}
    heads: ${by_scale:2,4,8}
    dropout: 0.1
    activation: ${by_scale:relu,relu,${pick:${model.name},silu,{mbart:gelu,mbart_pretrained:gelu}}}
  training:
    epochs: ${by_scale:1,8,20}
    batch_size: ${by_scale:16,32,40}
    lr: ${by_scale:4e-3,4e-3,5e-5}
    warmup: ${by_scale:0.1,0.1,0.0}
    weight_decay: ${by_scale:0.01,0.01,0.0}
    beta2: ${by_scale:0.98,0.98,0.999}
    patience: ${by_scale:null,null,3}
  controls: [none]
  control_settings:
    scaler: ${method.scaler}
    protocol: ${method.protocol}
    train_on: ${method.train_on}
    operator: ${method.operator}
    site: ${method.site}
    heads: ${method.heads}
    beams: ${method.beams}
    length_factor: ${method.length_factor}
    map_weight: ${method.map_weight}
    student: ${method.student}
    training: ${method.training}
    attributor: ${method.attributor}
