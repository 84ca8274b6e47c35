"""The loops that reconcile the cluster with what the groups need."""
