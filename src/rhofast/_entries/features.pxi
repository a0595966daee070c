# The search for features.
