"""The engine: a snapshot and the time go in, decisions with reasons come out. It does no I/O."""
