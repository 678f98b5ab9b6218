"""Where work runs: in this process, under a private Ray, or as a job on a cluster."""
