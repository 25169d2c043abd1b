"""Numbers, with no notion of cause: factors, count tables, the likelihood kernel and EM."""
