"""What every other layer builds on. Nothing here imports the rest of the project."""
