"""Regressions with a factor of many levels, which is absorbed: it never becomes dummies.

The levels' effects act as an offset, so that the engine's screen and laws see only the other
columns. Newton's steps and the covariance eliminate the levels' diagonal block of the normal
equations, as fixed-effects solvers do. The rows are sorted by level throughout.

| Module | Job |
|---|---|
| `levels` | Sums and medians by level |
| `within` | The columns' variation within levels, and Newton's method on it |
| `pilot` | A robust start |
| `linear`, `generalised` | The procedures of `regress` and `glm` |
| `coding` | From slopes and effects to the parameters that dummies would have had |
| `covariance`, `inference` | Their sandwich, and what widens it |
"""
