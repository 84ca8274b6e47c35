class PlacementError(ValueError):
    """The question cannot be asked: an object is missing, or the gang contradicts itself."""
