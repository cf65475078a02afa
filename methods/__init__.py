"""Explanation methods, a folder per family and a file per method."""
