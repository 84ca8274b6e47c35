"""The pods that controllers will create."""
