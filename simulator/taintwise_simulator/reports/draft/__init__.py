"""Drafts a first configuration from the nodes that exist."""
