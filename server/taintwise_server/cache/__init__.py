"""Our copy of the cluster, from an API server or from files, and what is derived from it."""
