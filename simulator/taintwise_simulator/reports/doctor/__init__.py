"""Finds what is wrong with a set-up, and names the fix."""
