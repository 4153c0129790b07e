"""One pipeline, and a thin module for each question that users ask."""
