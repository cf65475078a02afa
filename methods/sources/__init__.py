"""The methods and controls that only score the sources of a generated answer. Those of `attribution/` do so too."""
