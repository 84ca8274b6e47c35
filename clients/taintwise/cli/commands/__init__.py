"""One module for each command, which it exports as `command`. `main.SUMMARIES` lists them."""
