"""Runs the cells of one command through Hydra: a single cell, a grid or a search, here or on a SLURM cluster.

`sweep.Sweep` builds the cells, `hydra_app.run_sweep` starts Hydra, and `job.SweepJob` hands each cell to the runner.
"""
