"""Where regions lie, so that their statistics can be written back as images."""

from intersubject.geometry.base import Geometry as Geometry
from intersubject.geometry.grid import Grid as Grid
from intersubject.geometry.surfaces import Surfaces as Surfaces
