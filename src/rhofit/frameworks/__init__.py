"""The four statistical frameworks in which user-supplied candidates are compared."""
