"""The pipeline graph, the ways to run it, and the `dfpn` command."""

CLUSTER_RECIPES = ["dfpn-m", "dmffpn-r50"]
