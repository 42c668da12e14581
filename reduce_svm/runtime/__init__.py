"""What compiled code stands on: the compiler settings, vectors and threads."""
