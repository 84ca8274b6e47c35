"""One module for each kind of work. Each checks the answer that it timed."""
