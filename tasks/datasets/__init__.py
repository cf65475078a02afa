"""Datasets of texts to classify: the built-in ones, the user's own, and the known answers that they may hold."""
