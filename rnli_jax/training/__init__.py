"""The one trainer: a compiled step over a leading member axis, and the loop around it."""
