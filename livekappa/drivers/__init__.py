"""Sources of samples: instruments, the simulator and replay."""
