"""Formats a plan for the terminal."""

from collections.abc import Iterator, Sequence

from rnli_jax.plan.summary import Json
from rnli_jax.util.tables import paragraph, table
from rnli_jax.util.wording import counted, duration, value_text

_MOST_ROWS = 12


def as_text(plan: Json) -> str:
    each = f"{counted(plan['shards'], 'shard')}, each on " if plan["shards"] > 1 else ""
    title = (
        f"{counted(plan['members'], 'member')} in {counted(len(plan['blocks']), 'block')}, for {each}"
        f"{plan['machine']}, {counted(plan['devices'], 'device')}. Compiled, not run."
    )
    findings = (paragraph(line, later="  ") for line in _findings(plan))
    assumed = (paragraph(line, "- ", "  ") for line in plan["assumptions"])
    return "\n".join([paragraph(title), "", *_table(plan["blocks"]), "", *findings, "", "Assumptions:", *assumed])


def _scaled(value: float, base: int, units: Sequence[str]) -> str:
    """
    >>> _scaled(1536, 1024, ("B", "KiB")), _scaled(999.7e9, 1000, ("", "k", "M", "G", "T"))
    ('1.50 KiB', '1,000 G')
    """
    power = max((power for power in range(len(units)) if value >= base**power), default=0)
    value /= base**power
    return f"{value:,.{2 if value < 100 else 0}f} {units[power]}"


def _bytes(value: float) -> str:
    return _scaled(value, 1024, ("B", "KiB", "MiB", "GiB", "TiB"))


def _table(blocks: Sequence[Json]) -> Iterator[str]:
    """Similar blocks share a row, with the largest of their figures. Those that do not fit come first."""
    alike: dict[tuple[object, ...], list[Json]] = {}
    for block in sorted(blocks, key=lambda block: block["fits"]):
        key = (block["model"], block["method"], block["members"], *block["mesh"].values(), block["fits"])
        alike.setdefault(key, []).append(block)
    shown, hidden = list(alike.values())[:_MOST_ROWS], list(alike.values())[_MOST_ROWS:]
    rows = list(map(_row, shown))
    yield table(list(rows[0]), [list(row.values()) for row in rows], keys=2)
    if any(len({block["bytes_per_device"] for block in row}) > 1 for row in shown):
        yield "A row with several blocks shows the maximum of each figure."
    if hidden:
        yield f"and {counted(sum(map(len, hidden)), 'more block')}, which --json lists"


def _row(blocks: Sequence[Json]) -> dict[str, str]:
    def most(key: str) -> float:
        return max(block[key] for block in blocks)

    first = blocks[0]
    return {
        "Model": first["model"],
        "Method": first["method"],
        "Blocks": f"{len(blocks):,}",
        "Members": f"{first['members']:,}",
        "Mesh": "{grid} x {data}".format(**first["mesh"]),
        "Members/device": f"{first['members_per_device']:,}" + " in turn" * first["in_turn"],
        "Memory/device": _bytes(most("bytes_per_device")) + ("" if first["fits"] else " (too large)"),
        "Idle devices": f"{most('idle_devices'):,}",
        "FLOP/step": _scaled(most("operations_per_step"), 1000, ("", "k", "M", "G", "T", "P")),
        "Steps": f"{most('steps'):,}",
        "Time": duration(most("estimated_seconds")),
    }


def _time(cost: Json) -> str:
    hours = cost["estimated_device_seconds"] / 3600
    return f"{duration(cost['estimated_seconds'])} and {hours:,.{0 if hours >= 10 else 2}f} device-hours"


def _findings(plan: Json) -> Iterator[str]:
    use = f"{_bytes(plan['bytes_per_device'])} of each device's {_bytes(plan['capacity_per_device'])}"
    if plan["fits"]:
        yield f"It fits: the largest block needs {use}."
    else:
        refused = "" if all(block["compiles"] for block in plan["blocks"]) else ", and the compiler runs out of memory"
        yield f"It does not fit: the largest block needs {use}{refused}."
        over = [block for block in plan["blocks"] if not block["fits"]]
        if names := list(dict.fromkeys(filter(None, map(_name, over)))):
            more = f"; and {len(names) - _MOST_ROWS:,} more" * (len(names) > _MOST_ROWS)
            yield f"Too large: {'; '.join(names[:_MOST_ROWS])}{more}."
        yield _remedy(over[0]["remedy"])
    yield f"Checkpoints take up to {_bytes(plan['checkpoint_bytes'])}."
    yield f"Estimated time (not measured): {_time(plan)}."
    if plan["idle_devices"]:
        yield f"Up to {plan['idle_devices']:,} of the {plan['devices'] * plan['shards']:,} devices sit idle."
    if empty := plan["shards"] - len({block["shard"] for block in plan["blocks"]}):
        yield f"{counted(empty, 'shard')} would have no members."
    if advice := plan["advice"]:
        yield _advice(advice)


def _name(block: Json) -> str:
    return ", ".join(f"{key} {value_text(value)}" for key, value in block["settings"].items())


def _remedy(remedy: Json | None) -> str:
    if not remedy:
        return "No single config change makes it fit. Try a smaller model and batch, or a larger device."
    change = ("{key} lowered to {value} in the sweep" if remedy["swept"] else "--config.{key}={value}").format(**remedy)
    return f"With {change}, the oversized members compile and fit in {_bytes(remedy['bytes_per_device'])}."


def _advice(advice: Json) -> str:
    shards, topology = advice["shards"], advice["topology"]
    where, flags = f"one {topology}", f"--topology {topology}"
    if shards > 1:
        where, flags = f"{shards} jobs, each on {topology} with one --shard I/{shards},", f"{flags} --shards {shards}"
    idle = counted(advice["idle_devices"], "device")
    return f"Better: {where} would take an estimated {_time(advice)}, with {idle} idle. Check it with {flags}."
