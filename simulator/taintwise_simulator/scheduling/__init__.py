"""Whether a pod fits a node, as kube-scheduler judges it."""
