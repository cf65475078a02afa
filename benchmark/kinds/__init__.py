"""One folder for each kind of explanation. `benchmark.evaluator.kind.Kind` says what a folder holds."""
