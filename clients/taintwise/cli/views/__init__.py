"""How each answer reads as a table. One module for each command."""
