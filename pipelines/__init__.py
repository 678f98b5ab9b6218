"""The pipeline graph, the ways to run it, and the `dfpn` command."""

from importlib.metadata import version

CLUSTER_RECIPES = ["dfpn-m", "dmffpn-r50"]
DEFAULT_IMAGE = f"dfpn:{version('dfpn')}"
DEFAULT_MAX_HOURS = 7 * 24
