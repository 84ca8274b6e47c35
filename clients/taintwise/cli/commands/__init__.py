"""One module for each command, which it exports as `command`.

`--help` imports them all, so each imports the engine and the server only once it runs.
"""
