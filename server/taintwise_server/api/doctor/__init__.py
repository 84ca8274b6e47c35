"""Gathers the facts that `taintwise doctor` judges."""
