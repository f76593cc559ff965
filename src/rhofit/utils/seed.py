"""The fixed seed that makes every random split, permutation and draw within a fit reproducible."""

SEED = 2011
