"""The steps that the analyses of dyads share."""
