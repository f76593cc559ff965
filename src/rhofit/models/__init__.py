"""Models: each is a function from data to candidates."""
