# The primary config. schema.py has the type and the meaning of each key.
# The order of the defaults matters: an entry can override only those above it.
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
fit_seeds: 1  # 3 repeats each method that is fitted, as its verdicts need, and no other
scale: ${model.default_scale}
output_dir: outputs
cache_dir: ${oc.env:GLASSBENCH_CACHE,null}  # null: the user's cache folder
data_dir: ${oc.env:GLASSBENCH_DATA,null}
device: auto
batch_tokens: null  # for inference; null: 8192 on a GPU, 1024 on a CPU
tf32: false  # true makes a GPU's float32 matrix products quicker, and exact to about 3 digits
check_memory: true
force: null  # true runs a finished cell again. null does so only if it has code of yours
objective: null  # a metric, or a list of metrics, that each job returns to Hydra. A search tunes for it

# What a SLURM job asks for. A model that needs more names a file of conf/resources/ in its defaults.
# by_task: a job asks for less if its work needs less. A value that you set stands.
resources:
  gpus: ${by_task:${by_scale:0,0,1}}
  cpus: ${by_scale:1,2,4}
  memory_gb: ${by_scale:4,8,32}
  minutes: ${by_task:${by_scale:15,120,720}}

hydra:
  job:
    name: glassbench
  run:
    dir: &command_folder ${output_dir}/_runs/${now:%Y-%m-%d_%H-%M-%S_%f}
  sweep:
    dir: *command_folder
