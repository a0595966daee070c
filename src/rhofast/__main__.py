"""`python -m rhofast`."""

from rhofast._cli import main

main()
