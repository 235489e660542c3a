"""Lists a zone's TPU VMs and queued resources, and classifies their states."""

import dataclasses
import enum
from collections.abc import Mapping
from typing import Any

from rnli_jax.launch.tpu import calls
from rnli_jax.launch.tpu.gcloud import Gcloud
from rnli_jax.launch.tpu.specs import INTERNAL, RUN_LABEL, SHAPE_LABEL, TpuLocation


class Phase(enum.Enum):
    WAITING = enum.auto()
    READY = enum.auto()
    LOST = enum.auto()  # preempted or terminated, so it must be replaced
    REFUSED = enum.auto()  # a request that will not be met
    STOPPED = enum.auto()  # a person stopped it
    DELETING = enum.auto()


# Any other state is one to wait out.
NODE_PHASES = {
    "READY": Phase.READY,
    "PREEMPTED": Phase.LOST,
    "TERMINATED": Phase.LOST,
    "HIDDEN": Phase.LOST,
    "UNKNOWN": Phase.LOST,
    "STOPPED": Phase.STOPPED,
    "DELETING": Phase.DELETING,
}
REQUEST_PHASES = {"SUSPENDED": Phase.LOST, "FAILED": Phase.REFUSED, "DELETING": Phase.DELETING}
# The cloud refuses to delete a request in these states. They pass, but it may take hours.
UNDELETABLE = ("CREATING", "PROVISIONING", "SUSPENDING")


@dataclasses.dataclass(frozen=True)
class TpuMachine:
    """One slice: a TPU VM, or a queued resource with the TPU VM that it may have been given."""

    name: str
    labels: Mapping[str, str]
    state: str
    phase: Phase
    queued: bool = False
    workers: int = 0
    in_maintenance: bool = False

    def belongs_to(self, location: TpuLocation) -> bool:
        return self.labels.get(RUN_LABEL) == location.label

    @property
    def is_undeletable(self) -> bool:
        return self.queued and self.state in UNDELETABLE

    def reached_from(self, location: TpuLocation) -> TpuLocation:
        return dataclasses.replace(location, tunnel=self.labels.get(SHAPE_LABEL, "").endswith(INTERNAL))


def _name(resource: Mapping[str, Any]) -> str:
    return resource["name"].rpartition("/")[2]


def from_node(node: Mapping[str, Any]) -> TpuMachine:
    state = node.get("state", "STATE_UNSPECIFIED")
    # A worker has an endpoint on each network.
    workers = len(node.get("networkEndpoints", ())) // max(1, len(node.get("networkConfigs", ())))
    phase = Phase.WAITING if state == "READY" and not workers else NODE_PHASES.get(state, Phase.WAITING)
    in_maintenance = node.get("health") == "UNHEALTHY_MAINTENANCE"
    return TpuMachine(_name(node), node.get("labels", {}), state, phase, False, workers, in_maintenance)


def from_request(request: Mapping[str, Any], node: TpuMachine | None) -> TpuMachine:
    details = request.get("state", {})
    state = details.get("state", "STATE_UNSPECIFIED")
    labels = request.get("tpu", {}).get("nodeSpec", [{}])[0].get("node", {}).get("labels", {})
    if state == "ACTIVE" and node and node.phase is not Phase.DELETING:
        return dataclasses.replace(node, labels=labels, queued=True)
    phase = REQUEST_PHASES.get(state, Phase.WAITING)
    if state == "SUSPENDED" and details.get("stateInitiator") == "USER":
        phase = Phase.STOPPED
    if cause := details.get("failedData", {}).get("error", {}).get("message"):
        state += f" ({cause})"
    return TpuMachine(_name(request), labels, state, phase, queued=True)


def list_all(gcloud: Gcloud, location: TpuLocation, queued: bool = True) -> dict[str, TpuMachine]:
    """Everything in the zone, whoever made it, by name."""
    nodes = {machine.name: machine for machine in map(from_node, gcloud.json(calls.listing(location, False)))}
    requests = gcloud.json(calls.listing(location, True)) if queued else []
    return nodes | {_name(request): from_request(request, nodes.get(_name(request))) for request in requests}


def of_run(location: TpuLocation, machines: Mapping[str, TpuMachine]) -> list[TpuMachine]:
    """The machines that the launcher made for this run, by slice number."""
    found = (machine for machine in machines.values() if machine.belongs_to(location))
    return sorted(found, key=lambda machine: (len(machine.name), machine.name))
