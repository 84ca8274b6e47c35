"""The read-only questions. The command line and the Engine API answer them through the same code."""
