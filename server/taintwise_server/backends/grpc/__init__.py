"""Stands in front of another externalgrpc provider, the upstream."""
