"""Models of values that belong to subjects, or to pairs of subjects, whatever measured them."""
