"""One file a step of the graph, or a command. None imports another."""
