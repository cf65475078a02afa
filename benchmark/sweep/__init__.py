"""Runs the cells of one command through Hydra: grids, searches, and the local and SLURM launchers."""
