"""The ADMM of Ma, Lu and Liu for STRINGS, as a baseline. It needs a non-singular D."""

import numpy as np


def admm_steps(covariance, groups, alpha, rho):
    """Yield the sparse iterate after each step, without end.

    The problem is split as min tr(W S) − logdet Y + alpha ‖Z‖₁, with W = Z and Y = D W D + D.
    """
    d = covariance * (groups[:, None] == groups)
    squares, basis = np.linalg.eigh(d @ d)
    divisor = 1 + np.outer(squares, squares)
    z = u1 = u2 = np.zeros_like(d)
    y = d
    while True:
        b = z - d @ (d - y + u2 / rho) @ d - (covariance + u1) / rho
        w = basis @ (basis.T @ b @ basis / divisor) @ basis.T
        image = d @ w @ d + d
        values, vectors = np.linalg.eigh(u2 + rho * image)
        y = vectors * ((values + np.sqrt(values**2 + 4 * rho)) / (2 * rho)) @ vectors.T
        shifted = w + u1 / rho
        z = shifted - shifted.clip(-alpha / rho, alpha / rho)
        u1 = u1 + rho * (w - z)
        u2 = u2 + rho * (image - y)
        yield z
