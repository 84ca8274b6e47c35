"""The Python client and the `taintwise` command."""
