"""What the train step is made of: its start, its job, and the search."""
