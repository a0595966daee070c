"""Regression on a nonlinear mean: the descent to a fit, and the engine on its Jacobian."""
