# @package resources
# A model of 0.4 to 1 billion parameters, which needs a GPU at any scale.
gpus: ${by_task:1}
cpus: 4
memory_gb: 48
minutes: ${by_task:${by_scale:30,240,1440}}
