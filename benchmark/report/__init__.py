"""What a person sees: terminal tables, HTML pages and W&B runs. All are drawn from stored results."""
