"""Strings of parentheses that two rules explain equally well, and populations of Transformers that learn them."""
