"""The search of `select_features`, and the contest of whole models."""
