"""What the server answers: the gRPC services and the cluster view."""
