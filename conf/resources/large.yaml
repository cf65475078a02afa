# @package resources
# A model of 0.4 to 1 billion parameters, which needs a GPU at any scale.
gpus: 1
cpus: 4
memory_gb: 48
minutes: ${by_scale:30,240,1440}
