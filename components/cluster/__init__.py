"""The adapter to Ray: a private one on this machine, or jobs on a cluster."""
