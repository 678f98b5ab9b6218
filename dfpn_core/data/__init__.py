"""Datasets: reading sources, storing versions and drawing training batches."""
