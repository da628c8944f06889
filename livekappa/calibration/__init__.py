"""From samples or a spectrum to a calibration with a verdict."""
