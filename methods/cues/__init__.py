"""The controls of Discovery, which list cues with no explanation. Its methods are in `attribution/` and `concepts/`."""
