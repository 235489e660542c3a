"""The run folder: what is stored there, and how it is read back."""
