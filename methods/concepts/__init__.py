"""Methods that describe the vector of a text by a few concepts, and the controls beside them."""
