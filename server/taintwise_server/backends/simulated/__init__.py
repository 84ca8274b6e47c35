"""Plays the cloud, the kubelet and the driver."""
