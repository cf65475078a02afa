defaults:
  - /schema/model/classifier@_here_
  - /recipe/paper_decoder@_here_
  - /resources/huge
  - _self_

name: mistral7b
description: Mistral-7B-Instruct decoder
path: mistralai/Mistral-7B-Instruct-v0.1
precision: bfloat16
tuning: ${unless_prompted:soft_prompt}
training:
  gradient_checkpointing: null  # null turns it on only where tuning would nearly fill the GPU
