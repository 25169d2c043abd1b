"""The calls that users make. They read their arguments, and hand the work to the layers below."""
