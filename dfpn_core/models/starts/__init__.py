"""Starting training from weights that were learnt elsewhere."""
