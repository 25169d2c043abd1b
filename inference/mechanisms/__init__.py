"""One variable given its parents: how that is learnt, and the distribution that results."""
