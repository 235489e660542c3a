"""Files -> labelled pairs -> token ids -> batches. NumPy only: nothing here imports JAX."""
