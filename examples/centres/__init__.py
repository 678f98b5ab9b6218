"""A third detector, as small as one can be. Copy this folder into `dfpn_core/models/`."""
