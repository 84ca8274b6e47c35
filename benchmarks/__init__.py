"""Measures taintwise against its targets. Run `python -m benchmarks` from the top of the repository."""
