"""Checks of the autoscaler's CloudProvider service."""
