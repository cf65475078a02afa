# @package resources
# A model of 6 to 8 billion parameters. It needs a GPU with 24 GB.
gpus: 1
cpus: 8
memory_gb: 64
minutes: ${by_scale:60,480,1440}
