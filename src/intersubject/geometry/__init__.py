"""Where regions lie, so that their statistics can be written back as images."""

from intersubject.geometry.base import Geometry as Geometry
