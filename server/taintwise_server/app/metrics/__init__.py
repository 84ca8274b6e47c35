"""The Prometheus metrics. Nothing is computed until a scrape asks for it."""
