"""Whether nodes can be removed: the ordered rules, the budgets, and where the pods would go."""
