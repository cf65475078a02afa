"""The typed settings of each further family of methods. A module's `NODES` maps config groups to named schemas."""
