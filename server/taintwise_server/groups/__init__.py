"""The node groups as they are now, kept up to date one change at a time."""
