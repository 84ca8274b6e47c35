"""What every question is answered from: the snapshot, the node groups and the settings."""
