"""Models in and out: our own saved file, and pgmpy with its network formats."""
