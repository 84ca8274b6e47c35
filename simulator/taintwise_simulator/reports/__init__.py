"""The answers of the commands that only describe a cluster."""
