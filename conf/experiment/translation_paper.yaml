# @package _global_
defaults:
  - override /method: distill

description: The eight maps of Marian and mBART into English from German, French and Arabic, and the Attributor; on GPUs
fit_seeds: 3
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: marian,mbart
      dataset: wmt_de_en,wmt_fr_en,opus_ar_en
      method: distill,attributor
      method.maps: attention,value_zeroing,layer_gradient_x_activation,saliency,input_x_gradient,integrated_gradients,gradient_shap,deeplift
