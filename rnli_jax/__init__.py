"""Measure hypothesis-only bias in NLI models, and train it away."""
