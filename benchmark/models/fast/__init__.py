"""Fast paths for common architectures. None runs before it has agreed with the model's own `forward`."""
