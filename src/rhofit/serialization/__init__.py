"""Results as versioned JSON records."""
