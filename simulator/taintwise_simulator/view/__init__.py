"""What the autoscaler is shown in place of Nodes, ResourceSlices and DaemonSets."""
