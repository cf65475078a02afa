# @package resources
# A model of 6 to 8 billion parameters. It needs a GPU with 24 GB.
gpus: ${by_task:1}
cpus: 8
memory_gb: 64
minutes: ${by_task:${by_scale:60,480,1440}}
