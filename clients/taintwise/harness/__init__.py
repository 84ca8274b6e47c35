"""Calls every RPC of a running server through grpcurl, and checks the answers."""
