"""Which member of a stored run to use: the one that is named, or the one that `picking` finds best."""

from rnli_jax.config.components import checked, parsed
from rnli_jax.data.inputs import load_labelled
from rnli_jax.data.own_splits import own_part
from rnli_jax.evaluation.picking import best_member, selection_names
from rnli_jax.evaluation.stored import StoredRun
from rnli_jax.runs import results
from rnli_jax.runs.results import Row
from rnli_jax.util import console
from rnli_jax.util.cli import refuse_repeats
from rnli_jax.util.errors import UserError


def choose_member(
    run: StoredRun, member: int | str | None = None, select_on: str | None = None, select_by: str | None = None
) -> int:
    """The index of the member to use, with a note of why it was chosen.

    Args:
        select_on: A SPEC to pick on, in place of the run's own selection set.
        select_by: `accuracy` or `macro_f1`; by default, the run's `report.select_by`.
    """
    measure = checked("report.select_by", select_by or run.record.config["report.select_by"])
    if member is not None and select_on is not None:
        raise UserError("Give either --member or --select-on, not both.")
    among = _matches(run, member) if member is not None else range(len(run.record.sweep))
    if len(among) <= 1 and select_on is None:
        chosen, reason = find_member(run, member or 0), "as asked"
    else:
        rows = _own_rows(run, measure) if select_on is None else _rows_on(run, select_on)
        if not (rows := {index: row for index, row in rows.items() if index in among}):
            raise UserError(f"No member that fits --member {member} has been scored yet.")
        chosen = best_member(run.record, rows, measure)
        reason = f"the best on {rows[chosen]['data']} ({measure} {rows[chosen][measure]:.2f})"
        if chosen in run.lost:
            raise UserError(
                f"{run.record.label(chosen)} is {reason}, but {_lost(run, chosen)} Or name another --member."
            )
        if select_on is None and rows[chosen]["roles"] == ["dev"]:
            reason += (
                ". A dev set that shares the training set's bias favours the least debiased member; choose otherwise "
                "with --select-on SPEC or --member"
            )
    if len(run.record.sweep) > 1:
        console.note(f"using {run.record.label(chosen)}, {reason}")
    if member is None and (other := _debiasing_method(run, chosen)):
        console.warn(f"That member was not debiased. For the best one that was, add --member method.name={other}.")
    if (state := run.progress[chosen]).diverged_at is not None:
        kept = "best" if state.uses_best else "last finite"
        console.warn(f"{run.record.label(chosen)} diverged at step {state.diverged_at}. These are its {kept} weights.")
    return chosen


def _debiasing_method(run: StoredRun, chosen: int) -> str | None:
    """If the member is a baseline, a debiasing method that the run also has."""
    names = [each["method.name"] for each in run.record.members]
    roles = {name: run.record.component("method", name).role for name in names}
    return (
        next((name for name, role in roles.items() if not role), None) if roles[names[chosen]] == "baseline" else None
    )


def default_member(run: StoredRun) -> int | None:
    """The member that `choose_member` takes by default, or None if it cannot choose."""
    try:
        with console.muted():
            return choose_member(run)
    except UserError:
        return None


def _matches(run: StoredRun, member: int | str) -> list[int]:
    members = run.record.members
    if isinstance(member, str) and "=" in member:
        refuse_repeats("--member", terms := [term.strip() for term in member.split(",")])
        wanted = {key: parsed(key, text) for key, _, text in (term.partition("=") for term in terms)}
        return [index for index, settings in enumerate(members) if wanted.items() <= settings.items()]
    return [index for index in range(len(members)) if str(index) == str(member)]


def find_member(run: StoredRun, member: int | str) -> int:
    """The member with the given index, or the one that `KEY=VALUE,KEY=VALUE` picks out."""
    members, matches = run.record.members, _matches(run, member)
    if len(matches) != 1:
        raise UserError(
            f"--member {member} fits {len(matches)} members of {run.folder}. Give an index from 0 to "
            f"{len(members) - 1}, or KEY=VALUE,KEY=VALUE that fits one, such as "
            f"{run.record.label(matches[0] if matches else 0)}."
        )
    if matches[0] in run.lost:
        raise UserError(f"{run.record.label(matches[0])} finished, but {_lost(run, matches[0])}")
    if matches[0] in run.missing:
        raise UserError(f"{run.record.label(matches[0])} has no checkpoint yet.")
    return matches[0]


def _lost(run: StoredRun, member: int) -> str:
    block = next(block for block in run.folder.blocks() if member in block.members)
    return f"its checkpoints are gone. To train it again, remove {block.path} and run its training command."


def _stored_rows(run: StoredRun) -> list[Row]:
    """All stored rows, with those of members that lost their checkpoints, since the best may be one of them."""
    rows = [row for block, progress in run.blocks for row in run.stored_rows(block, progress.step)]
    lost = (
        results.finished_results(block, run.record) for block in run.folder.blocks() if block.members[0] in run.lost
    )
    return rows + [row for stored in lost if stored for row in stored["rows"]]


def _own_rows(run: StoredRun, measure: str) -> dict[int, Row]:
    """Each member's row on the first selection set that all members share."""
    provenances = [run.record.provenance(member).sets for member in run.progress]
    stored, first = _stored_rows(run), min(run.progress)
    for name in selection_names(run.record, first, (row for row in stored if row["index"] == first)):
        rows = {row["index"]: row for row in stored if row["data"] == name}
        if rows.keys() >= run.progress.keys() and len({row["fingerprint"] for row in rows.values()}) == 1:
            return rows
        own = (
            {each["name"]: each["fingerprint"] for each in (*sets["data.dev"], *sets["data.select"])}
            for sets in provenances
        )
        if len({each.get(name) for each in own}) > 1:
            continue
        if measure != "accuracy" or any(sets["data.dev"][0]["name"] != name for sets in provenances):
            try:
                return _rows_on(run, name)
            except UserError as error:
                raise UserError(f"Some members have no {measure} on {name} yet. Give --member. ({error})") from error
        # Members that are still training have only their accuracy on dev.
        unknown = {"data": name, "roles": ["dev"], "top_share": 0, "majority": 0}
        return {
            member: {**unknown, "accuracy": state.kept_accuracy or 0.0, "diverged": state.diverged_at is not None}
            for member, state in run.progress.items()
        } | rows
    raise UserError(f"The members of {run.folder} have different dev sets. Give --member or --select-on SPEC.")


def _rows_on(run: StoredRun, spec: str) -> dict[int, Row]:
    """Each member's row on a SPEC. Stored rows are used if they cover every member, so the data may be absent."""
    stored = _stored_rows(run)
    try:
        dataset = own_part(load_labelled(spec), "dev")
    except UserError:
        known = [row for row in stored if row["data"] in (spec, f"{spec}#dev")]
        if not {row["index"] for row in known} >= run.progress.keys():
            raise
        rows = known
    else:
        # By content, since a file may have changed under its name, or be named in another way.
        known = [row for row in stored if row["fingerprint"] == dataset.fingerprint]
        rows = known if {row["index"] for row in known} >= run.progress.keys() else run.evaluate([dataset])
    if any("test" in row["roles"] for row in known):
        console.warn(f"{spec} is one of the run's test sets. A member picked on it scores too high there.")
    return {row["index"]: row for row in rows}
