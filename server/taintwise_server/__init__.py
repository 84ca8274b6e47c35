"""Configuration, cluster sources, back ends and the network services."""
