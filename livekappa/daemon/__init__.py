"""Configuration, threads and sockets around the calibration pipeline."""
