"""DFPN: YOLOX with a semantic context-aware module before the class branch."""
