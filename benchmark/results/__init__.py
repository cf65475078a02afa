"""Stored results: their format, how they are found, and how methods are compared on them."""
