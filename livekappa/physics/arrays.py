"""The array type that every layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

# A float or an array of them, broadcast as NumPy does. Type checkers cannot follow which comes out of a formula.
Values = Any
