"""From overrides to cells, through Hydra. The command line and the Python functions both start here."""
