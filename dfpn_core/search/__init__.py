"""Searching a recipe's settings, with trials that share their common beginning."""
