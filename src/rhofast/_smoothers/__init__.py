"""The oracle rule, and its families of smoothers."""
