"""`rnli plan`: compiles a sweep for hardware that need not be present, and estimates its memory and time."""
