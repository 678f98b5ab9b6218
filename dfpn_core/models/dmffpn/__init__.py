"""DMFFPN: a densely fused pyramid, a region proposal network and a Cascade R-CNN."""
