"""The adapter to MLflow, and the ledger that says which of its versions is champion."""
