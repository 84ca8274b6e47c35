"""The HTTPS endpoint that the autoscaler takes for its API server."""
