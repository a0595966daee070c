"""Fast estimation that needs no tuning."""

import typing

from rhofast import families, kernels
from rhofast._dispatch import INSTRUCTION_SET as instruction_set
from rhofast._engine.selection.comparison import Ranked
from rhofast._estimators.curve_fit import curve_fit
from rhofast._estimators.density import density
from rhofast._estimators.fit import fit
from rhofast._estimators.glm import glm
from rhofast._estimators.histogram import histogram
from rhofast._estimators.multi_index import multi_index
from rhofast._estimators.nets import Selection, affinity, pairwise, select
from rhofast._estimators.regress import regress
from rhofast._estimators.select_features import FeatureSelection, select_features
from rhofast._estimators.select_kernel import KernelSelection, select_kernel
from rhofast._estimators.select_model import ModelSelection, select_model
from rhofast._estimators.smooth import smooth
from rhofast._results.curve import CurveRegression
from rhofast._results.density import Density
from rhofast._results.distribution import DistributionFit
from rhofast._results.estimates import JointTest
from rhofast._results.glm import GeneralisedRegression
from rhofast._results.inflated import InflatedRegression
from rhofast._results.multi_index import MultiIndex
from rhofast._results.regression import Regression
from rhofast._results.smoothing import Smoothing
from rhofast.families._responses import ResponseLaw

__all__ = [
    "CurveRegression",
    "Density",
    "DistributionFit",
    "FeatureSelection",
    "GeneralisedRegression",
    "InflatedRegression",
    "JointTest",
    "KernelSelection",
    "ModelSelection",
    "MultiIndex",
    "Ranked",
    "Regression",
    "ResponseLaw",
    "Selection",
    "Smoothing",
    "affinity",
    "curve_fit",
    "density",
    "families",
    "fit",
    "glm",
    "histogram",
    "instruction_set",
    "kernels",
    "multi_index",
    "pairwise",
    "regress",
    "select",
    "select_features",
    "select_kernel",
    "select_model",
    "smooth",
]

if typing.TYPE_CHECKING:  # where a __getattr__ would hide every misspelt name
    __version__: str
else:

    def __getattr__(name: str) -> str:
        if name != "__version__":
            raise AttributeError(f"module 'rhofast' has no attribute {name!r}")
        from importlib.metadata import version  # slow to import

        return version("rhofast")
