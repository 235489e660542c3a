"""Which member of a sweep to use."""

from rnli_jax import console
from rnli_jax.config.keys import parsed
from rnli_jax.data.inputs import load_labelled
from rnli_jax.errors import UserError
from rnli_jax.evaluation.stored import StoredRun


def choose_member(run: StoredRun, member: int | str | None = None, select_on: str | None = None) -> int:
    """The member that is named, or the best on `select_on`, or else the best on its `data.dev`."""
    if member is not None and select_on is not None:
        raise UserError("Give either --member or --select-on, not both.")
    if member is not None:
        chosen, reason = find_member(run, member), "as asked"
    elif select_on is not None:
        accuracies = _accuracies_on(run, select_on)
        chosen = _best(run, accuracies)
        reason = f"the best on {select_on} ({accuracies[chosen]:.2f})"
    else:
        chosen = _best(run, {index: state.kept_accuracy or 0.0 for index, state in run.progress.items()})
        reason = (
            "the best on data.dev. A dev set that shares the training set's bias favours the least debiased "
            "member; choose otherwise with --select-on SPEC or --member"
        )
    if len(run.record.sweep) > 1:
        console.note(f"using {run.record.label(chosen)}, {reason}")
    if (step := run.progress[chosen].diverged_at) is not None:
        console.warn(f"{run.record.label(chosen)} diverged at step {step}. These are its last finite weights.")
    return chosen


def find_member(run: StoredRun, member: int | str) -> int:
    """The member with the given index, or the one that `KEY=VALUE,KEY=VALUE` picks out."""
    members = run.record.members
    if isinstance(member, str) and "=" in member:
        terms = (term.strip().partition("=") for term in member.split(","))
        wanted = {key: parsed(key, text) for key, _, text in terms}
        matches = [index for index, settings in enumerate(members) if wanted.items() <= settings.items()]
    else:
        matches = [index for index in range(len(members)) if str(index) == str(member)]
    if len(matches) != 1:
        raise UserError(
            f"--member {member} fits {len(matches)} members of {run.folder}. Give an index from 0 to "
            f"{len(members) - 1}, or KEY=VALUE,KEY=VALUE that fits one, such as {run.record.label(0)}."
        )
    if matches[0] in run.missing:
        raise UserError(f"{run.record.label(matches[0])} has no checkpoint yet.")
    return matches[0]


def _best(run: StoredRun, accuracies: dict[int, float]) -> int:
    """A tie goes to the earlier member, and one that diverged wins only if all did."""
    return max(sorted(accuracies), key=lambda index: (run.progress[index].diverged_at is None, accuracies[index]))


def _accuracies_on(run: StoredRun, spec: str) -> dict[int, float]:
    """From the stored results where they cover every member, so that the data need not be at hand."""
    stored = [row for block, progress in run.blocks for row in run.stored_rows(block, progress.step)]
    try:
        dataset = load_labelled(spec)
    except UserError:
        known = [row for row in stored if row["data"] == spec]
        if len(known) < len(run.progress):
            raise
        rows = known
    else:
        # By content, since a file may have changed under its name, or be named in another way.
        known = [row for row in stored if row["fingerprint"] == dataset.fingerprint]
        rows = known if {row["index"] for row in known} >= run.progress.keys() else run.evaluate([dataset])
    if any("test" in row["roles"] for row in known):
        console.warn(f"{spec} is one of the run's test sets. A member picked on it scores too high there.")
    return {row["index"]: row["accuracy"] for row in rows}
