"""Scoring stored or training weights, and choosing among members."""
