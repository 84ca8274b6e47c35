"""Changes of size, and all that may refuse them."""

from taintwise_server.scaler.guards import NodeRef
from taintwise_server.scaler.scaler import Scaler

__all__ = ["NodeRef", "Scaler"]
