"""Edges between the roles of dyads, judged against people who never met."""
