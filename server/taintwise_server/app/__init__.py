"""Wires the parts into a process, with health, metrics, logs and reloading."""
