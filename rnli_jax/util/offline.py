"""`RNLI_OFFLINE`, which forbids every connection to another machine."""

import os


def is_offline() -> bool:
    return os.environ.get("RNLI_OFFLINE", "").lower() not in ("", "0", "false", "no")
