"""The line shapes, and their fit to a binned spectrum by the gamma likelihood."""
