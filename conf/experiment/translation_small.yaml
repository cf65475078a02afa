# @package _global_
defaults:
  - /study: captions_de  # or captions_fr, phrases_ar; see conf/study/
  - override /method: distill

description: The eight maps and five controls from German to English, with marian_tiny and 3 seeds, on a CPU
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      study: captions_de
      seed: 0,1,2
      method.maps: attention,value_zeroing,layer_gradient_x_activation,saliency,input_x_gradient,integrated_gradients,gradient_shap,deeplift,shuffled
      method.controls: "[none,length_only,random,diagonal]"  # shuffled is swept above, so that it runs once and not for each map
