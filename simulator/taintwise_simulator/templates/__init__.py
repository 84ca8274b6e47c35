"""What a new node of a group will look like, and how the live ones compare."""
