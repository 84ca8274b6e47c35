"""What a pod's volumes ask of a node, and what they take once it is placed."""
