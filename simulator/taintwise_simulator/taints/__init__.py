"""Which taints are passing, which rules reach a device, and who tolerates them."""
