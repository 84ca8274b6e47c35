"""The `taintwise` command."""
