"""Text classification: data, the tuned classifier, its activations and its tail."""
