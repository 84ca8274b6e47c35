"""The protocols that a stock Cluster Autoscaler speaks to a provider and to an expander."""
