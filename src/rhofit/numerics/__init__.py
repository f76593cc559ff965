"""Array algorithms that do not depend on the statistical setting."""
