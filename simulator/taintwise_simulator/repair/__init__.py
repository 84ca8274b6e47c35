"""Decides which nodes with dead devices to replace, and what the next step for each is."""
