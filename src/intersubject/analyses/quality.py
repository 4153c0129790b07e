"""Forwards to `study.quality` until the analyses import it from there."""

from intersubject.study.quality import subject_quality as subject_quality
