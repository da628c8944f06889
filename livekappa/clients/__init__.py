"""Programs that listen to the daemon: subscriber, terminal view and live window."""
