"""A client of the Kubernetes API: credentials, requests, and list and watch."""
