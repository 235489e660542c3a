"""A block of members and its compiled step. Arrays in, arrays out, and no files."""
