"""Holds the launcher, and the fake that tests it, to the files of an installed Google Cloud SDK, which is never run."""

import ast
import dataclasses
import json
import re
import shutil
from pathlib import Path

import pytest

from rnli_jax.launch.tpu import calls, machines
from rnli_jax.launch.tpu.specs import SliceSpec, TpuLocation
from tests.launch import fake_gcloud

TREE = "data/cli/gcloud_completions.py"


@pytest.fixture(scope="module")
def sdk():
    program = shutil.which("gcloud")
    for root in [*(Path(program).resolve().parents if program else ()), Path("/usr/lib/google-cloud-sdk")]:
        if (root / TREE).is_file():
            return root
    return pytest.skip(f"no Google Cloud SDK with a {TREE} is installed")


@pytest.fixture(scope="module")
def tree(sdk):
    text = (sdk / TREE).read_text()
    try:
        return json.loads(text[text.index("{") :])
    except ValueError:
        return ast.literal_eval(text[text.index("{") :])


def flags_of(tree, path):
    """Whether each flag that a command takes is a switch. The tree lists a flag only where it first appears."""
    flags = dict(tree["flags"])
    for word in path:
        tree = tree["commands"][word]
        flags |= tree["flags"]
    return {name: kind == "bool" for name, kind in flags.items()}


def test_every_command_and_flag_is_in_gcloud(sdk, tree):
    """The fake knows no others, so this covers the workers' own commands too."""
    location = TpuLocation("gs://bucket/run", "us-west4-a", "project")
    commands = [calls.project(location), calls.region(location), calls.routers(location), calls.policy("project")]
    commands += [calls.components(), calls.read("gs://bucket/a"), ["storage", "cp", "--quiet"]]
    for either in (False, True):
        spec, way = SliceSpec("v4-8", "runtime", spot=True, queued=either), dataclasses.replace(location, tunnel=either)
        commands += [calls.listing(location, either), calls.create(location, spec, "name", "serial", "watchdog.sh")]
        commands += [
            calls.delete(location, "name", either),
            calls.ssh(way, "name", "true"),
            calls.scp(way, "name", ["a"]),
        ]
    assert {fake_gcloud.parse(words)[0] for words in commands} == set(fake_gcloud.FLAGS)

    for words in commands:
        command = fake_gcloud.parse(words)[0]
        switches = flags_of(tree, command.split())
        if command == "compute tpus tpu-vm create":
            # The tree shows only gcloud's own `--version`, which this command's definition replaces.
            assert "tpu_vm.flags:version\n" in (sdk / "lib/surface/compute/tpus/tpu_vm/create.yaml").read_text()
            definitions = (sdk / "lib/googlecloudsdk/command_lib/compute/tpus/tpu_vm/flags.yaml").read_text()
            assert "api_field: node.runtimeVersion\n  arg_name: version\n" in definitions
            switches["--version"] = False
        used = {word.partition("=")[0]: "=" not in word for word in words if word.startswith("-")}
        faked = {name: kind == "bool" for name, kind in fake_gcloud.FLAGS[command].items()}
        assert used.items() <= switches.items(), words
        assert faked.items() <= switches.items(), words


def test_every_state_and_field_is_in_the_apis_messages(sdk):
    text = (sdk / "lib/googlecloudsdk/generated_clients/apis/tpu/v2/tpu_v2_messages.py").read_text()
    used = {
        "Node": [
            *("name", "state", "labels", "health", "networkEndpoints", "networkConfigs", "UNHEALTHY_MAINTENANCE"),
            *machines.NODE_PHASES,
        ],
        "QueuedResource": ["name", "state", "tpu"],
        "QueuedResourceState": [
            *("state", "stateInitiator", "failedData", "USER", "ACTIVE"),
            *machines.REQUEST_PHASES,
            *machines.UNDELETABLE,
        ],
        "Tpu": ["nodeSpec"],
        "NodeSpec": ["node"],
        "FailedData": ["error"],
        "Status": ["message"],
    }
    for message, names in used.items():
        body = re.search(rf"(?s)\nclass {message}\(.*?(?=\nclass )", text)[0]
        assert set(names) <= set(re.findall(r"(?m)^ +(\w+) = ", body)), message
    read = set(re.findall(r'(?:\.get\(|\[|== )"(\w+)"', Path(machines.__file__).read_text()))
    assert read <= {name for names in used.values() for name in names}
