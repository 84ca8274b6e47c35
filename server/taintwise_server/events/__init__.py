"""What the server tells people: Kubernetes Events, and recent incidents."""
