"""Turns a user's overrides into cells, through Hydra. The command line and the Python functions both start here."""
