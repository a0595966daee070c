# Passes of a generalised linear model over a table's rows.
