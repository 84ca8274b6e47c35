"""Which pods wait, where they can go, and what to buy for the rest."""
