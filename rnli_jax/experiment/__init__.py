"""A sweep from its config to a finished run folder: the data, the jobs and the training loop."""
