"""Error rates and power of the analyses of dyads."""
