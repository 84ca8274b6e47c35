"""Reads the configuration and Kubernetes objects from files as people save them."""
