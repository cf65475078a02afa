# The order matters: an entry can override only those above it.
defaults:
  - glassbench_schema
  - _self_
  - model: null
  - dataset: null
  - method: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

seed: 0
scale: ${model.default_scale}
output_dir: outputs
cache_dir: ${oc.env:GLASSBENCH_CACHE,null}  # null: the user's cache folder
data_dir: ${oc.env:GLASSBENCH_DATA,null}
device: auto
batch_tokens: null  # for inference; null: 8192 on a GPU, 1024 on a CPU
check_memory: true
force: false
