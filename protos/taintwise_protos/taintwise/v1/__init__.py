"""taintwise.v1: the Engine API."""
