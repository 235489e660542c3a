"""A `gcloud` whose cloud is the folder `$FAKE_CLOUD`, and whose workers are home folders in it.

It follows the Google Cloud CLI 528.0.0. In particular `ssh --worker=all` mixes the workers' output without naming
them, and exits with the status of the first that failed.
"""

# Tests start this hundreds of times, and pathlib is slow to import.
# ruff: noqa: PTH103, PTH104, PTH105, PTH107, PTH110, PTH123, PTH208, PTH211

import fcntl
import json
import os
import signal
import sys
import time

GLOBAL_FLAGS = {"--project": "value", "--quiet": "bool", "--format": "value"}
_ZONE = {"--zone": "value"}
_CREATE = {
    **_ZONE,
    **dict.fromkeys(("--accelerator-type", "--labels", "--metadata-from-file", "--service-account"), "value"),
    **dict.fromkeys(("--spot", "--reserved", "--internal-ips"), "bool"),
}
_SCP = {**_ZONE, "--worker": "value"}
_SSH = {**_SCP, "--command": "value", "--ssh-flag": "value"}
FLAGS = {
    "compute tpus tpu-vm list": _ZONE,
    "compute tpus tpu-vm create": {**_CREATE, "--version": "value"},
    "compute tpus tpu-vm delete": {**_ZONE, "--async": "bool"},
    "compute tpus tpu-vm ssh": _SSH,
    "compute tpus tpu-vm scp": _SCP,
    "alpha compute tpus tpu-vm ssh": {**_SSH, "--tunnel-through-iap": "bool"},
    "alpha compute tpus tpu-vm scp": {**_SCP, "--tunnel-through-iap": "bool"},
    "compute tpus queued-resources list": _ZONE,
    "compute tpus queued-resources create": {**_CREATE, "--runtime-version": "value", "--node-id": "value"},
    "compute tpus queued-resources delete": {**_ZONE, "--force": "bool", "--async": "bool"},
    "compute project-info describe": {},
    "compute regions describe": {},
    "compute routers list": {"--regions": "value"},
    "projects get-iam-policy": {},
    "storage cat": {},
    "storage cp": {},
    "version": {},
}
ACCOUNT = "1-compute@developer.gserviceaccount.com"
# What a test may change of the project.
PROJECT = {
    "addresses": 8,
    "bindings": [{"role": "roles/editor", "members": [f"serviceAccount:{ACCOUNT}"]}],
    "routers": [],
    "components": {"alpha": "1", "core": "1"},
    "denied to workers": [],
}


def fail(message, status=1):
    print(f"ERROR: (gcloud) {message}", file=sys.stderr)
    sys.exit(status)


class Folder:
    """The cloud's state. Tests use this too, to play the cloud's own part."""

    def __init__(self, root):
        self.root = str(root)

    def names(self, kind):
        return sorted(name for name in os.listdir(f"{self.root}/{kind}") if not name.startswith("."))

    def read(self, kind, name):
        try:
            with open(f"{self.root}/{kind}/{name}") as stream:
                return json.load(stream)
        except FileNotFoundError:
            return None

    def write(self, kind, name, content):
        with open(partial := f"{self.root}/{kind}/.{name}.{os.getpid()}", "w") as stream:
            json.dump(content, stream)
        os.replace(partial, f"{self.root}/{kind}/{name}")

    def home(self, name, worker):
        return f"{self.root}/homes/{name}/{worker}"

    def object_name(self, url):
        return url.rpartition("/")[2]

    def addresses_in_use(self):
        nodes = filter(None, (self.read("tpu-vm", name) for name in self.names("tpu-vm")))
        return sum(len(node["networkEndpoints"]) for node in nodes if not node.get("internal"))

    def add_node(self, name, spec):
        workers = workers_of(spec)
        for worker in range(workers):
            os.makedirs(f"{self.home(name, worker)}/homes")
            if "startup" in spec:
                self.install_guard(self.home(name, worker), spec["startup"])
        node = {"name": f"projects/p/locations/z/nodes/{name}", "state": "READY", "health": "HEALTHY"}
        self.write("tpu-vm", name, {**spec, **node, "networkEndpoints": [{"ipAddress": "127.0.0.1"}] * workers})

    def install_guard(self, home, script):
        """Moves the script's two folders into the worker's home. It watches only when a test lets time pass."""
        lines = script.split("\n")
        for name, folder in (("folder", "watchdog"), ("homes", "homes")):
            (place,) = [place for place, line in enumerate(lines) if line.startswith(f"{name}=")]
            lines[place] = f'{name}="$HOME/{folder}"'
        os.symlink("..", f"{home}/homes/user")
        os.makedirs(f"{home}/watchdog")
        for path in ("startup-script", "watchdog/watchdog.sh"):
            with open(f"{home}/{path}", "w") as stream:
                stream.write("\n".join(lines))

    def signal_job(self, name, worker, number=signal.SIGKILL):
        """Signals a job only while it holds its lock, and so its process number. Then waits for it to end."""
        folder = f"{self.home(name, worker)}/rnli"
        if os.path.exists(f"{folder}/pid"):
            with open(f"{folder}/lock") as lock, open(f"{folder}/pid") as pid:
                try:
                    fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    try:
                        os.killpg(int(pid.read()), number)
                    except ProcessLookupError:
                        return
                    fcntl.flock(lock, fcntl.LOCK_SH)

    def remove_node(self, name):
        for worker in range(len(self.read("tpu-vm", name).get("networkEndpoints", ()))):
            self.signal_job(name, worker)
        os.rename(f"{self.root}/homes/{name}", f"{self.root}/deleted/{name}.{time.time_ns()}")
        os.remove(f"{self.root}/tpu-vm/{name}")


def workers_of(spec):
    chip, _, count = spec["acceleratorType"].partition("-")
    return max(1, int(count) // (8 if chip == "v4" else 4))


def parse(words):
    """The command, its flags, and its other words."""
    command = next((each for each in FLAGS if words[: len(each.split())] == each.split()), None)
    if not command:
        fail(f"Invalid choice: {words[:4]}", 2)
    known, flags, positionals = GLOBAL_FLAGS | FLAGS[command], {}, []
    for word in words[len(command.split()) :]:
        name, equals, value = word.partition("=")
        if not word.startswith("--"):
            positionals.append(word)
        elif known.get(name) != ("value" if equals else "bool"):
            fail(f"unrecognized arguments: {word}", 2)
        else:
            flags[name] = value
    if ("--zone" in known and "--zone" not in flags) or "--quiet" not in flags:
        fail("this would prompt, or need a default zone", 2)
    return command, flags, positionals


def create(cloud, kind, name, flags):
    if cloud.read(kind, name):
        fail(f"ALREADY_EXISTS: {name}")
    spec = {
        "acceleratorType": flags["--accelerator-type"],
        "runtimeVersion": flags["--version" if kind == "tpu-vm" else "--runtime-version"],
        "labels": dict(pair.split("=") for pair in flags["--labels"].split(",")),
        "internal": "--internal-ips" in flags,
    }
    with open(dict(pair.split("=") for pair in flags["--metadata-from-file"].split(","))["startup-script"]) as script:
        spec["startup"] = script.read()
    if kind == "tpu-vm":
        room = cloud.read("settings", "project")["addresses"] - cloud.addresses_in_use()
        if not spec["internal"] and workers_of(spec) > room:
            fail("Quota 'IN_USE_ADDRESSES' exceeded")
        cloud.add_node(name, spec)
    else:
        tpu = {"nodeSpec": [{"nodeId": flags["--node-id"], "node": spec}]}
        path = f"projects/p/locations/z/queuedResources/{name}"
        cloud.write(kind, name, {"name": path, "tpu": tpu, "state": {"state": "WAITING_FOR_RESOURCES"}})


def delete(cloud, kind, name, flags):
    if not cloud.read(kind, name):
        fail(f"NOT_FOUND: {name}")
    if kind == "queued-resources" and cloud.read(kind, name)["state"]["state"] == "PROVISIONING":
        fail("FAILED_PRECONDITION: DeleteQueuedResource is not supported when state is PROVISIONING")
    if cloud.read("tpu-vm", name):
        if cloud.read("queued-resources", name) and "--force" not in flags:
            fail("FAILED_PRECONDITION: the node belongs to a queued resource")
        cloud.remove_node(name)
    if kind == "queued-resources":
        os.remove(f"{cloud.root}/{kind}/{name}")


def chosen_workers(cloud, target, flags):
    name = target.partition("@")[2].removesuffix(":")
    if not (node := cloud.read("tpu-vm", name)) or node["state"] != "READY":
        fail(f"{name} is not in a usable state")
    if node.get("internal") and "--tunnel-through-iap" not in flags:
        fail("Connection timed out", 255)
    return name, range(len(node["networkEndpoints"])) if flags["--worker"] == "all" else [int(flags["--worker"])]


def ssh(cloud, target, flags):
    """As ssh does, it waits for whatever still holds the command's output."""
    name, workers = chosen_workers(cloud, target, flags)
    shared = cloud.read("settings", "environment")
    read_end, write_end = os.pipe()
    children = []
    for worker in workers:
        print(f"SSH: Attempting to connect to worker {worker}...", file=sys.stderr)
        home = cloud.home(name, worker)
        # As on a real pod, JAX's process 0 need not be worker 0.
        process = len(cloud.read("tpu-vm", name)["networkEndpoints"]) - 1 - worker
        own = {"HOME": home, "HOSTNAME": f"host-{name[-1]}-w-{worker}", "SLICE": name[-1], "RNLI_PROCESS": str(process)}
        os.chdir(home)
        words = ["bash", "--norc", "-c", flags["--command"]]
        children.append(
            os.posix_spawnp("bash", words, shared | own, file_actions=[(os.POSIX_SPAWN_DUP2, write_end, 1)])
        )
    os.close(write_end)
    while chunk := os.read(read_end, 65536):
        os.write(1, chunk)
    statuses = [os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) for child in children]
    sys.exit(next(filter(None, statuses), 0))


def scp(cloud, files, target, flags):
    name, workers = chosen_workers(cloud, target, flags)
    for worker in workers:
        for file in files:
            with open(file, "rb") as source, open(f"{cloud.home(name, worker)}/{file}", "wb") as copy:
                copy.write(source.read())


def due_fault(cloud, words):
    """The fault that a test has ordered for commands with some text in them, if any."""
    for name in cloud.names("faults"):
        fault = cloud.read("faults", name)
        if fault["times"] and fault["text"] in " ".join(words):
            cloud.write("faults", name, {**fault, "times": fault["times"] - 1})
            return fault
    return {}


def record(cloud, words, file="calls"):
    with open(f"{cloud.root}/{file}", "a") as calls:
        print(json.dumps(words), file=calls)


def as_json(cloud, command):
    """The answer to a command that takes `--format=json`."""
    if command.startswith("compute tpus"):
        kind = command.split()[2]
        return json.dumps([each for name in cloud.names(kind) if (each := cloud.read(kind, name))])
    project = cloud.read("settings", "project")
    addresses = {"metric": "IN_USE_ADDRESSES", "limit": float(project["addresses"]), "usage": cloud.addresses_in_use()}
    answers = {
        "compute project-info describe": {"name": "p", "defaultServiceAccount": ACCOUNT},
        "compute regions describe": {"quotas": [{"metric": "CPUS", "limit": 0.0, "usage": 0.0}, addresses]},
        "compute routers list": project["routers"],
        "projects get-iam-policy": {"bindings": project["bindings"]},
        "version": project["components"],
    }
    return json.dumps(answers[command])


def storage(cloud, verb, *places):
    name = cloud.object_name(places[-1])
    if verb == "cp":
        assert places[0] == "-"
        cloud.write("objects", name, {"url": places[1], "text": sys.stdin.read()})
    elif (found := cloud.read("objects", name)) and found["url"] == places[0]:
        print(found["text"], end="")
    else:
        fail("The following URLs matched no objects or files")


def main(words):
    cloud, on_worker = Folder(os.environ["FAKE_CLOUD"]), "SLICE" in os.environ
    record(cloud, words, "worker-calls" if on_worker else "calls")
    command, flags, positionals = parse(words)
    verb = command.split()[-1]
    if on_worker and verb in cloud.read("settings", "project")["denied to workers"]:
        fail("PERMISSION_DENIED")
    fault = {} if on_worker else due_fault(cloud, words)
    if fault.get("how") == "hang":
        time.sleep(60)
    if fault.get("how") == "fail":
        fail(fault["message"])
    if fault.get("how") == "print":
        print(fault["message"])
    elif flags.get("--format") == "json":
        print(as_json(cloud, command))
    elif command.startswith("storage"):
        storage(cloud, verb, *positionals)
    elif verb == "scp":
        scp(cloud, positionals[:-1], positionals[-1], flags)
    elif verb == "ssh":
        ssh(cloud, *positionals, flags)
    else:
        {"create": create, "delete": delete}[verb](cloud, words[2], *positionals, flags)
    if fault.get("how") == "fail afterwards":
        fail(fault["message"])
