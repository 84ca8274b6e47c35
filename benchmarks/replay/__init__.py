"""Stands in for an API server where a real one would take too long to load."""
