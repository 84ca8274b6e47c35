"""Between the engine's objects and the protobuf encoding of Kubernetes."""
