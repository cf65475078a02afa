# A decoder of the ClassifSAE paper, which reads the vector below the last block. Untuned, it is no longer the paper's.
defaults:
  - decoder@_here_
  - _self_

default_scale: paper
layer: ${by_scale:null,null,${pick:${.tuning},-1,{none:null}}}
