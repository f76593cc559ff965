"""The golden master: seeded calls of the public API, and the outputs that they must reproduce."""
