"""Predicting from familiar inputs which rule a model will follow on unfamiliar ones."""
