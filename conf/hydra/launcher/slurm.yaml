# A SLURM job for each cell. The keys are those of Hydra's submitit launcher, resolved for each cell.
defaults:
  - submitit_slurm
  - _self_
  - optional /site@_here_: slurm  # your cluster's partition, account and so on; see docs/sweeps.md

_target_: benchmark.sweep.slurm.Slurm
name: glassbench-${model.name}
submitit_folder: slurm  # scripts and logs, within the command's folder
stderr_to_stdout: true
gpus_per_node: ${resources.gpus}
cpus_per_task: ${resources.cpus}
mem_gb: ${resources.memory_gb}
timeout_min: ${resources.minutes}
max_num_timeout: 5  # how often a job that reaches its time limit is requeued
additional_parameters:
  requeue: true  # after pre-emption too, whatever the cluster's default
