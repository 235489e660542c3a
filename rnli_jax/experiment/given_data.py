"""The data that `rnli_jax.train` is given beside its config. Tables are kept in the run folder, so that it resumes."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from typing import Any

from rnli_jax.config.config_dict import checked_overrides
from rnli_jax.data import table_specs
from rnli_jax.data.table_specs import Data
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util.errors import UserError

_LISTS = ("select", "test")


@contextlib.contextmanager
def data_settings(folder: RunFolder, given: Mapping[str, Data]) -> Iterator[dict[str, Any]]:
    """The `data.*` settings for the roles that are not None. A run that is refused leaves no table behind."""

    def is_recorded(file: str) -> bool:
        with contextlib.suppress(UserError):
            return json.dumps(file)[1:-1] in json.dumps(folder.read_record().to_json())
        return False

    with table_specs.kept_in(str(folder), is_recorded) as spec_of:

        def setting(role: str) -> str | tuple[str, ...]:
            if role in _LISTS:
                return tuple(table_specs.numbered_specs(spec_of, given[role], role))
            return spec_of(given[role], role)

        yield checked_overrides({f"data.{role}": setting(role) for role in given if given[role] is not None})
