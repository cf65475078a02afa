"""What differs between model families: one adapter each, around the stock Hugging Face model."""
