"""A language model that answers questions about contexts. It is a classifier's task, with another prompt and output."""
