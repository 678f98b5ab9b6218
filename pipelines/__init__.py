"""The pipeline graph, the ways to run it, and the `dfpn` command."""
