"""Explanation methods: `base.py` has what all share, and each family has a folder."""
