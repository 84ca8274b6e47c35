"""Kubernetes objects, cut down to the fields that a decision reads."""
