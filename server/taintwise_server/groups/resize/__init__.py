"""Changes of size, and all that may refuse them."""
