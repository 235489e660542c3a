"""KIM: the module, and the relations that it reads from WordNet."""
