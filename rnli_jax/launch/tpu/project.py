"""What the user's project must allow, checked before anything is paid for."""

from collections.abc import Sequence
from typing import Any

from rnli_jax.launch.tpu import calls
from rnli_jax.launch.tpu.gcloud import Gcloud, GcloudError
from rnli_jax.launch.tpu.machines import TpuMachine
from rnli_jax.launch.tpu.specs import SliceSpec, TpuLocation
from rnli_jax.util import console
from rnli_jax.util.errors import UserError
from rnli_jax.util.wording import counted

_DELETING_ROLES = ("roles/owner", "roles/editor", "roles/admin", "roles/writer", "roles/tpu.admin")


def _if_allowed(gcloud: Gcloud, words: Sequence[str]) -> Any:
    """The command's JSON, or None if the user lacks permission to read it. The run may still succeed."""
    try:
        return gcloud.json(words)
    except GcloudError:
        return None


def check(gcloud: Gcloud, location: TpuLocation, spec: SliceSpec) -> str:
    """Returns the project's ID."""
    try:  # the request that gcloud's ssh and scp make first
        project = gcloud.json(calls.project(location))
    except GcloudError as error:
        raise UserError(
            f"{error}\ngcloud must read the project to reach a worker, so no slice was made. That needs the Compute "
            "Engine API, and the role roles/compute.viewer."
        ) from error
    if account := spec.create_flag("--service-account") or project.get("defaultServiceAccount"):
        _check_may_delete(gcloud, project["name"], account)
    if spec.internal:
        _check_internal(gcloud, location, spec)
    return project["name"]


def _check_may_delete(gcloud: Gcloud, project: str, account: str) -> None:
    """A custom role or a group may grant it. Then, or if the policy is hidden, the workers find out for themselves."""
    if (policy := _if_allowed(gcloud, calls.policy(project))) is None:
        return
    member = f"serviceAccount:{account}"
    for binding in policy.get("bindings", ()):
        may_delete = binding["role"] in _DELETING_ROLES or not binding["role"].startswith("roles/")
        if may_delete and any(each == member or each.startswith("group:") for each in binding["members"]):
            return
    raise UserError(
        f"Slices delete themselves, but {account} has no role in {project} that allows it. Run:\n"
        f"    gcloud projects add-iam-policy-binding {project} --member={member} --role=roles/tpu.admin"
    )


def _check_internal(gcloud: Gcloud, location: TpuLocation, spec: SliceSpec) -> None:
    if "alpha" not in (_if_allowed(gcloud, calls.components()) or ["alpha"]):
        raise UserError(
            "Only gcloud's alpha track reaches workers with --internal-ips: gcloud components install alpha"
        )
    network = spec.create_flag("--network") or "default"
    if "projects/" in network:  # a shared network's routers are in another project
        return
    network, routers = network.rpartition("/")[2], _if_allowed(gcloud, calls.routers(location))
    if routers is not None and not any(
        each.get("nats") and each["network"].endswith(f"/{network}") for each in routers
    ):
        raise UserError(
            f"With --internal-ips, workers could install nothing: the network {network} has no Cloud NAT in "
            f"{location.region}. Add one, or leave that flag out."
        )


def max_parallel_slices(gcloud: Gcloud, location: TpuLocation, spec: SliceSpec, existing: Sequence[TpuMachine]) -> int:
    """How many slices the region's quota of external addresses has room for. Each worker takes one."""
    region = None if spec.internal else _if_allowed(gcloud, calls.region(location))
    quotas = [each for each in (region or {}).get("quotas", ()) if each.get("metric") == "IN_USE_ADDRESSES"]
    if not quotas or quotas[0]["limit"] < 0:  # -1 is no limit
        return spec.slices
    room = max(0, int(quotas[0]["limit"] - quotas[0].get("usage", 0))) + sum(each.workers for each in existing)
    max_parallel = min(spec.slices, max(len(existing), room // spec.workers))
    if max_parallel < spec.slices:
        shortage = (
            f"The workers of {counted(spec.slices, 'slice')} need {spec.slices * spec.workers} external addresses, "
            f"and the IN_USE_ADDRESSES quota of {location.region} leaves {room}."
        )
        remedy = "raise that quota, or give --create-flag=--internal-ips."
        if not max_parallel or spec.keep:
            raise UserError(f"{shortage} {'Leave out --keep' if max_parallel else 'Ask for smaller slices'}, {remedy}")
        console.note(f"{shortage} So slices take turns, {max_parallel} at a time. To run all at once, {remedy}")
    return max_parallel
