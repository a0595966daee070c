"""Fast estimation that needs no tuning."""

import typing

from rhofast import families, kernels
from rhofast._dispatch import INSTRUCTION_SET as instruction_set
from rhofast._distributions.fit import fit
from rhofast._distributions.histogram import histogram
from rhofast._distributions.result import DistributionFit
from rhofast._models.comparison import Ranked
from rhofast._models.curve_fit import curve_fit
from rhofast._models.curve_result import CurveRegression
from rhofast._models.glm import glm
from rhofast._models.glm_result import GeneralisedRegression
from rhofast._models.responses import ResponseLaw
from rhofast._models.select_features import FeatureSelection, select_features
from rhofast._models.select_model import ModelSelection, select_model
from rhofast._multi_index.multi_index import multi_index
from rhofast._multi_index.result import MultiIndex
from rhofast._nets import Selection, affinity, pairwise, select
from rhofast._regression.regress import regress
from rhofast._regression.result import Regression
from rhofast._smoothing.result import Smoothing
from rhofast._smoothing.select_kernel import KernelSelection, select_kernel
from rhofast._smoothing.smooth import smooth

__all__ = [
    "CurveRegression",
    "DistributionFit",
    "FeatureSelection",
    "GeneralisedRegression",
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
