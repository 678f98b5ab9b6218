"""One check of a GPU machine that has no network."""

from pathlib import Path

BUNDLE = Path(__file__).parents[2] / ".gpu-bundle"
WHEELS = Path(__file__).with_name("wheels.txt")
