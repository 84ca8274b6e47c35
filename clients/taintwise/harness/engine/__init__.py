"""Checks of taintwise.v1.Engine. They bring a made-up node, so their answers are known on any cluster."""

from taintwise.harness.engine.suite import SERVICE, checks

__all__ = ["SERVICE", "checks"]
