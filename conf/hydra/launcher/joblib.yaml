# Cells side by side on this machine, each worker in a process of its own.
_target_: benchmark.sweep.local_workers.LocalWorkers
n_jobs: -1  # -1: a worker for each GPU or, with none, for each core; -2: for all but one
