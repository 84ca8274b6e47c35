"""Which taints are temporary, which rules reach a device, and who tolerates them."""
