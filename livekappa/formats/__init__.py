"""Users' files, recordings and serial wire formats."""
