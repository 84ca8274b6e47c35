"""The files that `--autoscaler-dir` writes for the autoscaler."""
