"""Buys and books the nodes for ProvisioningRequests of our class."""
