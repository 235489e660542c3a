"""The commands that launched jobs run besides training: `progress WORKDIR SHARD` and `report WORKDIR`."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rnli_jax import main as rnli
from rnli_jax.config.shards import Shard
from rnli_jax.experiment import planning
from rnli_jax.runs import results
from rnli_jax.runs.folder import RunFolder
from rnli_jax.util import cli, console
from rnli_jax.util.errors import UserError


def progress(folder: RunFolder, shard: Shard) -> list[tuple[int, int, bool]]:
    """For each of a shard's blocks that has saved anything: its first member, its step, and whether it is scored."""
    with folder.shared_files():
        record, blocks = folder.find_record(), folder.blocks()
    if record is None:
        return []
    mine = set(planning.share(record.members, shard, record.grown_at))
    saved = []
    for block in blocks:
        if block.members[0] in mine:
            steps = [int(path.name) for path in Path(str(block.checkpoints)).glob("*") if path.name.isdecimal()]
            if steps:
                saved.append((block.members[0], max(steps), results.finished_results(block, record) is not None))
    return saved


def report(folder: RunFolder) -> int:
    """Writes the report. Fails if any member is missing, so that the job's state says whether the sweep is done."""
    record = folder.find_record()
    if record is None:
        raise UserError("No shard began to train. Their logs say why.")
    missing = results.merge_results(folder)["missing"]  # a shard that was killed may not have merged its own
    status = rnli.main(["report", f"--workdir={folder}"])
    if missing:
        console.note(
            f"error: {len(missing):,} of the {len(record.members):,} members have not finished. The shards' logs "
            "say why. Give the same command again to resume."
        )
    return status or int(bool(missing))


def _run(words: Sequence[str]) -> int:
    match words:
        case ["progress", workdir, shard]:
            print(progress(RunFolder(workdir), Shard.parse(shard)))
            return 0
        case ["report", workdir]:
            return report(RunFolder(workdir))
    raise UserError("Expected progress WORKDIR SHARD, or report WORKDIR.")


def main() -> int:
    return cli.exit_status(lambda: _run(sys.argv[1:]))


if __name__ == "__main__":
    sys.exit(main())
