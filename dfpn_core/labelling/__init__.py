"""Closing the loop: sets for labelling tools, which images to label, and which labels to doubt."""
