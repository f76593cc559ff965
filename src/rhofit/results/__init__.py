"""The immutable public results."""
