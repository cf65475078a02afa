"""Students that learn from attribution maps, and the Attributor that predicts those maps."""
