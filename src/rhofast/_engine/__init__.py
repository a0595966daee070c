"""The engine of every regression.

| Part | Modules |
|---|---|
| Observations: y, its ties and its lattice | `observations` |
| Predictor: a design in working coordinates, or a curve's Jacobian | `design`, `curves/` |
| Law: a loss on the rows, and its fit | `objective`, `ladder`, `scale`, and `families` |
| Screen: which rows are gross errors | `gaps`, `screen`, `remote`, `pilot` |
| Contest: R (76) among candidates | `contest` |
| Inference | `inference`, `sandwich` |

`linear` and `generalised` put the parts together.
"""
