from .gaussian import GaussianFit as GaussianFit
from .gaussian import fit_gaussian as fit_gaussian
from .uncertainty import Uncertainty as Uncertainty
