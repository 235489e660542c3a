"""`--shard I/N`: one job's share of a sweep."""

import re
from typing import NamedTuple

from rnli_jax.util.errors import UserError


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        """Jobs may count from 0 or from 1: share `N/N` is share `0/N`."""
        if text is None:
            return cls()
        found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", str(text))
        if not found or not int(found[2]) or int(found[1]) > int(found[2]):
            raise UserError(f"--shard takes I/N, with I from 0 to N - 1 as in 0/4, but got {text!r}.")
        return cls(int(found[1]) % int(found[2]), int(found[2]))

    def __str__(self) -> str:
        return f"{self.number}/{self.total}"
