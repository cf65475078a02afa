"""Methods that give every token a score."""
