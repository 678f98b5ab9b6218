"""One training loop for every detector, in one process or several."""
