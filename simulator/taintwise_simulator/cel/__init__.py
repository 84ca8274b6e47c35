"""CEL expressions: device selectors, and predicates over plain data. The library loads on first use."""
