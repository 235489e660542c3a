"""Errors, console output and wording. Nothing here knows of NLI."""
