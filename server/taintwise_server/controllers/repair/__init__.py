"""Replaces nodes whose devices have died."""
