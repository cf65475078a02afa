"""Parallel corpora, the teachers that translate them, and the teachers' attribution maps."""
