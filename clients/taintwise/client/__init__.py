"""The client library. Import its names from `taintwise`."""
