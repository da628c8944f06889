"""From a fit and its samples to stiffness and sensitivity, with their errors and cross-checks."""
