"""Where things are kept: the workspace, sources, and who is using what."""
