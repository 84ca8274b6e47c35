"""The scheduler's filters."""
