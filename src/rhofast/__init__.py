"""Fast estimation that needs no tuning."""

from rhofast import families
from rhofast._nets import Selection, affinity, pairwise, select
from rhofast._regression.regress import regress
from rhofast._regression.result import Regression

__all__ = ["Regression", "Selection", "affinity", "families", "pairwise", "regress", "select"]
