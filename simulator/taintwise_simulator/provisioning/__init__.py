"""Answers ProvisioningRequests of our class: what each still needs, and where that can be had."""
