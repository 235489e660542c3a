"""A config in the form that most code reads it."""

from collections.abc import Mapping
from typing import Any

# A config with dotted keys, such as {"train.epochs": 3}. Lists are tuples, so that values can be hashed.
Settings = Mapping[str, Any]

# As a value: leave the choice to the program.
AUTO = "auto"
