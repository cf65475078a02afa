"""Where and how work runs: the device, its memory, batches and the trainer. None of it changes a result's id."""
