"""Pure functions in SI units. Spectra are one-sided, per hertz."""
