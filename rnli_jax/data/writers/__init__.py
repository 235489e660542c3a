"""Writes a table in the format of a file's extension. Each value keeps its type where the format has it."""
