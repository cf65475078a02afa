"""Everything that is kept on disk or fetched from the hub: files, the cache, locks and checkpoints."""
