"""The services that taintwise defines itself."""
