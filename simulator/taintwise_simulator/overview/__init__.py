"""The cluster as it stands: its groups, and its devices."""
