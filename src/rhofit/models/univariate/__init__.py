"""Models of densities, rates and mean curves on one axis."""
