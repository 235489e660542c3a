"""The verbs of `rnli`. Each module has a function `run`, and is imported only for its own verb."""
