"""Places a gang in a topology, as Kueue does, but with every taint and device counted."""
