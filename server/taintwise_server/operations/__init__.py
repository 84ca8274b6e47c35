"""What it takes to run the server unattended: health, metrics, logs and reloading."""
