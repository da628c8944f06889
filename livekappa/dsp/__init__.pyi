from .spectrum import Spectrum as Spectrum
from .welch import Welch as Welch
