"""LAPACK's Cholesky factor and inverse, in place.

SciPy's Python wrappers hold the interpreter's lock, which would make the folds of a search take
turns. The same routines called through its Cython interface do not.
"""

import ctypes
from functools import cache
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from intersubject.arrays import Floats
from intersubject.solver.survey import mirror


def cholesky(matrix: Floats) -> tuple[float, Floats]:
    """Return the log-determinant, or −∞ unless it is positive definite, and the upper factor.

    `matrix` is symmetric, and is overwritten. Only the factor's upper triangle is meaningful.
    """
    factor = np.ascontiguousarray(matrix, dtype=np.float64)
    return -np.inf if _call("dpotrf", factor) else 2 * float(
        np.log(factor.diagonal()).sum()
    ), factor


def inverse(factor: Floats) -> Floats:
    """Overwrite a factor from `cholesky` with the inverse of its matrix."""
    _call("dpotri", factor)
    mirror(factor)
    return factor


def _call(name: str, matrix: Floats) -> int:
    """Run a routine on the upper triangle, which Fortran takes for the lower. Return its status."""
    size, stride, status = (ctypes.c_int(n) for n in (len(matrix), max(len(matrix), 1), 0))
    _routine(name)(b"L", size, matrix.ctypes.data, stride, status)
    return status.value


@cache
def _routine(name: str) -> Any:
    integer = ctypes.POINTER(ctypes.c_int)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_char_p, integer, ctypes.c_void_p, integer, integer)
    return signature(get_cython_function_address("scipy.linalg.cython_lapack", name))
