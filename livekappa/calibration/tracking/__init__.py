"""Following a stream: from inputs to signals, and from one steady stretch to the next."""
