"""Selection among candidates: the statistic, the penalties and the tournament."""
