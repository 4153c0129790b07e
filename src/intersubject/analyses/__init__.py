"""A thin module for each question that users ask."""
