"""The report step: one self-contained HTML page a run."""
