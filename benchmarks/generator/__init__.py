"""A seeded cluster: first its layout, then the objects that an API server would hold for it."""
