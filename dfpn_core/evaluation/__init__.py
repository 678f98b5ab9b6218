"""Scores: one matcher, and the protocols that reduce its table."""
