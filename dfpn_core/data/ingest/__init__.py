"""From sources to a dataset version."""
