defaults:
  - /schema/model/classifier@_here_
  - /recipe/paper_decoder@_here_
  - /resources/huge
  - _self_

name: llama8b
description: Llama-3.1-8B-Instruct decoder (gated)
path: meta-llama/Llama-3.1-8B-Instruct
precision: bfloat16
tuning: ${unless_prompted:soft_prompt}
training:
  gradient_checkpointing: null  # null turns it on only where tuning would nearly fill the GPU
