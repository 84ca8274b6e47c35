"""Allocates devices to claims, as the scheduler's DRA plugin does."""
