"""The Kubeflow graph: its components one by one, and the whole for use in a pipeline of yours."""

from dfpn.graph.components import component
from dfpn.graph.pods import Placement, Pods
from dfpn.graph.retrain import Builder

__all__ = ["Builder", "Placement", "Pods", "component"]
