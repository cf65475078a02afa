"""Finds the code that a user has added or patched, and tells its versions apart. It imports no torch."""
