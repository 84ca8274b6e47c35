"""What makes and removes machines."""
