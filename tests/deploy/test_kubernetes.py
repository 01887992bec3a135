"""deploy/kubernetes, as `kubectl kustomize` renders it."""

import hashlib
import re
import ssl
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from urllib.request import ProxyHandler, build_opener

import pytest

from swapgate.core.settings import Settings
from swapgate_cli import dev_home
from tests.deploy.box import (
    ADMIN_SOCKET,
    CHECKOUT,
    HOME,
    TRAILS,
    Box,
    assert_console_serves,
    assert_trades,
    chain_text,
    put,
    scratch,
    tool,
    trail_lines,
)
from tests.deploy.cluster import LAYOUTS, Cluster, command, containers, of_kind, render, workloads
from tests.deploy.image import ENV, image_root
from tests.harness.commands import invoke
from tests.harness.postgres import postgres_database

DRAIN = Settings.model_fields["drain_seconds"].default
SERVICES = ("signer", "discovery", "router")
SIGNER_SECRETS = {"swapgate-keys", "swapgate-policy", "swapgate-signer"}
KEY, POLICY = f"{HOME}/signer/keys/main.json", "/etc/swapgate/policy/policy.toml"
SIGNER_ONLY = {KEY, POLICY, "/etc/swapgate/own/passphrase", ADMIN_SOCKET}
CONSOLE_SECRET = "/etc/swapgate/console/secret"


@pytest.fixture(scope="module")
def rendered():
    return {layout: render(LAYOUTS / layout) for layout in ("sidecar", "fleet")}


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


@pytest.mark.parametrize("layout", ["sidecar", "fleet"])
def test_pods_are_restricted_and_only_the_signer_gets_its_secrets(rendered, layout):
    objects = rendered[layout]
    labels = of_kind(objects, "Namespace")["swapgate"]["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    assert not of_kind(objects, "Secret")
    for workload in workloads(objects).values():
        pod = pod_of(workload)
        assert pod["automountServiceAccountToken"] is pod["enableServiceLinks"] is False
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
        assert not {"hostNetwork", "hostPID", "hostIPC", "shareProcessNamespace"} & set(pod)
        kinds = {"name", "secret", "emptyDir", "persistentVolumeClaim"}
        assert all(set(volume) <= kinds for volume in pod["volumes"])
        secrets = {each["name"]: each["secret"]["secretName"] for each in pod["volumes"] if "secret" in each}
        for name, container in containers(workload).items():
            context = container["securityContext"]
            assert context["readOnlyRootFilesystem"] and context["allowPrivilegeEscalation"] is False
            assert context["capabilities"] == {"drop": ["ALL"]}
            used = {secrets.get(each["name"]) for each in container["volumeMounts"]}
            used |= {
                e["valueFrom"]["secretKeyRef"]["name"] for e in container.get("env", ()) if "valueFrom" in e
            }
            assert bool(used & SIGNER_SECRETS) == (name in ("signer", "keys"))
            assert ("swapgate-console" in used) == (name == "console")
            for probe in (container[key] for key in container if key.endswith("Probe")):
                assert probe["exec"]["command"][:3] == ["swapgate", "health", name]


@pytest.mark.parametrize(("layout", "name"), [("sidecar", "swapgate"), ("fleet", "swapgate-router")])
def test_the_trails_are_on_a_claim_that_outlives_the_pod(rendered, layout, name):
    workload = workloads(rendered[layout])[name]
    router = containers(workload)["router"]
    assert {"name": "XDG_STATE_HOME", "value": TRAILS} in router.get("env", ())
    assert {"name": "trails", "mountPath": TRAILS} in router["volumeMounts"]
    claims = [each["metadata"]["name"] for each in workload["spec"].get("volumeClaimTemplates", ())]
    for volume in pod_of(workload)["volumes"]:
        if claim := volume.get("persistentVolumeClaim"):
            assert claim["claimName"] in of_kind(rendered[layout], "PersistentVolumeClaim")
            claims.append(volume["name"])
    assert "trails" in claims


def test_the_fleets_stateful_sets_are_governed_by_headless_services(rendered):
    for workload in of_kind(rendered["fleet"], "StatefulSet").values():
        service = of_kind(rendered["fleet"], "Service")[workload["spec"]["serviceName"]]["spec"]
        assert service.get("clusterIP") == "None"
        assert service["selector"] == workload["spec"]["selector"]["matchLabels"]


def test_the_sidecars_share_only_sockets_and_stop_in_order(rendered):
    workload = workloads(rendered["sidecar"])["swapgate"]
    mounts = {
        name: {each["name"]: each.get("readOnly", False) for each in container["volumeMounts"]}
        for name, container in containers(workload).items()
    }
    assert mounts["agent"] == {"discovery-socket": True, "router-socket": True}
    for name, shared in (("router", {"settings", "signer-socket"}), ("discovery", {"settings"})):
        assert mounts[name].keys() & mounts["signer"].keys() == shared
        assert all(mounts[name][volume] for volume in shared)
    read_only = dict.fromkeys(("settings", "console", "admin-socket"), True)
    assert mounts["console"] == mounts["agent"] | read_only
    (sockets,) = of_kind(rendered["sidecar"], "ConfigMap").values()
    assert all(value.startswith("unix:") for key, value in sockets["data"].items() if "LISTEN" in key)
    pod = pod_of(workload)
    assert tuple(each["name"] for each in pod["initContainers"] if "restartPolicy" in each) == SERVICES
    assert pod["terminationGracePeriodSeconds"] > 3 * DRAIN
    assert workload["spec"]["replicas"] == 1


def test_the_fleet_keeps_one_of_each_and_its_routers_stop_first(rendered):
    objects, waits = rendered["fleet"], {}
    for name, replicas in (("discovery", 1), ("router", 2), ("signer", 2)):
        workload = workloads(objects)[f"swapgate-{name}"]
        assert workload["spec"]["replicas"] == replicas
        waits[name] = int(containers(workload)[name]["lifecycle"]["preStop"]["exec"]["command"][1])
        assert pod_of(workload)["terminationGracePeriodSeconds"] > waits[name] + DRAIN
        if replicas > 1:
            budget = of_kind(objects, "PodDisruptionBudget")[f"swapgate-{name}"]["spec"]
            assert (budget["maxUnavailable"], budget["selector"]) == (1, workload["spec"]["selector"])
    assert min(waits["signer"], waits["discovery"]) > waits["router"] + DRAIN
    assert of_kind(objects, "Service")["swapgate-router"]["spec"]["sessionAffinity"] == "ClientIP"
    for number in range(2):  # or a failing console would cut its signer off
        assert of_kind(objects, "Service")[f"swapgate-signer-{number}"]["spec"]["publishNotReadyAddresses"]


def test_the_network_policies_allow_these_connections_and_no_other(rendered):
    objects = rendered["fleet"]
    policies = [each["spec"] for each in of_kind(objects, "NetworkPolicy").values()]
    pods = {name: workloads(objects)[f"swapgate-{name}"] for name in SERVICES}
    labels = {name: each["spec"]["template"]["metadata"]["labels"] for name, each in pods.items()}

    def selects(selector, labels):
        return selector.get("matchLabels", {}).items() <= labels.items()

    def is_peer(peer, name):
        if "namespaceSelector" in peer:
            return selects(peer["namespaceSelector"], {} if name in pods else {"swapgate/access": name})
        return name in pods and selects(peer["podSelector"], labels[name])

    def allows(name, way, other, port):
        own = [
            p for p in policies if selects(p["podSelector"], labels.get(name, {})) and way in p["policyTypes"]
        ]
        return not own or any(
            ("ports" not in rule or port in [each["port"] for each in rule["ports"]])
            and (not (peers := rule.get("from") or rule.get("to")) or any(is_peer(p, other) for p in peers))
            for policy in own
            for rule in policy.get(way.lower(), ())
        )

    assert {
        (caller, name, port)
        for caller in (*SERVICES, "agents", "monitoring", "strangers")
        for name, workload in pods.items()
        for port in (each["containerPort"] for each in containers(workload)[name]["ports"])
        if allows(caller, "Egress", name, port) and allows(name, "Ingress", caller, port)
    } == {
        ("agents", "discovery", 7400),
        ("agents", "router", 7401),
        ("router", "discovery", 7400),
        ("router", "signer", 7402),
        ("signer", "discovery", 7400),
        ("signer", "router", 7401),
        *(("monitoring", name, 9464) for name in SERVICES),
    }


def operators_home(folder, devnet):
    home = folder / "home"
    put(home / "swapgate.toml", chain_text(devnet), 0o600)
    dev_home.write_table(home / "policy.toml", dev_home.dev_policy(devnet))
    dev_home.write_key(home, name="main")
    invoke(home, "console", "--link")
    return home


@contextmanager
def running(cluster):
    """The containers' boxes and the services' processes, by pod and name."""
    boxes, processes = {}, {}
    with ExitStack() as stack:
        for pod in sorted(cluster.pods, key=lambda name: "router" in name):
            for name, container in containers(cluster.pods[pod].workload).items():
                box = boxes[pod, name] = cluster.box(pod, name)
                if name in (*SERVICES, "console"):
                    processes[pod, name] = stack.enter_context(box.started(*command(container)))
                elif name != "agent":
                    box.run(*command(container))
        for (pod, name), process in processes.items():
            process.listens()
            if pod.endswith("-0"):
                container = containers(cluster.pods[pod].workload)[name]
                probe = container.get("startupProbe") or container["livenessProbe"]
                assert boxes[pod, name].probe(*probe["exec"]["command"]) == "SERVING\n"
        yield boxes, processes


@pytest.mark.long
def test_the_sidecar_starts_from_its_own_files_and_the_agent_trades(devnet):
    with scratch() as folder:
        home, page = operators_home(folder, devnet), (CHECKOUT / "docs/deployment.md").read_text()
        tool("env", f"SWAPGATE_HOME={home}", "sh", "-c", re.search(r"^openssl (.*\\\n)*.*", page, re.M)[0])
        trust = ssl.create_default_context(cafile=home / "console/tls.crt")
        trust.check_hostname = False  # the pod's loopback has another address here
        cluster = Cluster("sidecar", home, folder, devnet)
        with running(cluster) as (boxes, _):
            signer, router, agent = (boxes["swapgate-0", name] for name in ("signer", "router", "agent"))
            assert "signs again" in signer.swapgate("resume")
            assert_trades(agent, devnet, devnet.wallet)
            assert trail_lines(router) == 1
            assert_console_serves(console := boxes["swapgate-0", "console"], trust)

            shared = {"/run/swapgate-signer/signer.sock", f"{HOME}/swapgate.toml"}
            paths = {*SIGNER_ONLY, *shared, f"{HOME}/signer/ledger.db"}
            assert signer.opens(paths) == paths
            paths |= (own := {CONSOLE_SECRET, "/etc/swapgate/console/tls.key"})
            assert console.opens(paths) == {*own, ADMIN_SOCKET, f"{HOME}/swapgate.toml"}
            assert router.opens(paths) == shared
            assert agent.opens(paths) == set()
            assert signer.changes({f"{HOME}/signer", f"{HOME}/signer/keys"}) == {f"{HOME}/signer"}


@pytest.mark.long
def test_the_fleet_starts_from_its_own_files_and_trades_with_a_signer_gone(devnet):
    with scratch() as folder, postgres_database() as journal, postgres_database() as ledger:
        home = operators_home(folder, devnet)
        put(home / "router/database-url", journal + "\n")
        put(home / "signer/database-url", ledger + "\n")
        invoke(
            home,
            "certs",
            "issue",
            "discovery",
            "--host",
            "swapgate-discovery,swapgate-discovery.swapgate.svc",
        )
        invoke(home, "certs", "issue", "router", "--host", "swapgate-router.swapgate.svc")
        invoke(home, "certs", "issue", "signer", "--host", "swapgate-signer-0,swapgate-signer-1")
        invoke(
            home, "auth", "issue", "router", "--scope", "router", "--file", home / "router/discovery.token"
        )
        invoke(home, "auth", "issue", "console", "--scope", "trade", "--file", home / "console/token")
        token = invoke(home, "auth", "issue", "alice", "--scope", "trade").strip()
        cluster = Cluster("fleet", home, folder, devnet)
        assert (home / "certs/ca.key").read_text() not in [
            text for secret in cluster.secrets.values() for text in secret.values()
        ]
        variables = {
            "SWAPGATE_DISCOVERY__ADDRESS": "swapgate-discovery.swapgate.svc:7400",
            "SWAPGATE_ROUTER__ADDRESS": "swapgate-router.swapgate.svc:7401",
            "SWAPGATE_CLIENT__CA_FILE": "/ca.crt",
        }
        root, mounts = (
            image_root(folder / "agent", devnet, cluster.hosts),
            {"/ca.crt": (home / "certs/ca.crt", False)},
        )
        stranger = Box(root, 10004, 10004, [], ENV | variables, mounts)
        agent = replace(stranger, env=stranger.env | {"SWAPGATE_CLIENT__TOKEN": token})

        with running(cluster) as (boxes, processes):
            signer = boxes["swapgate-signer-0", "signer"]
            assert signer.opens(SIGNER_ONLY) == SIGNER_ONLY
            assert boxes["swapgate-router-0", "router"].opens(SIGNER_ONLY) == set()
            assert "UNAUTHENTICATED" in stranger.swapgate("chains", status=1)
            assert "signs again" in signer.swapgate("resume")
            assert_trades(agent, devnet, devnet.wallet)
            assert sum(trail_lines(boxes[f"swapgate-router-{n}", "router"]) for n in range(2)) == 1
            assert_console_serves(console := boxes["swapgate-signer-0", "console"])
            assert console.opens(SIGNER_ONLY) == {ADMIN_SOCKET}
            for pod in cluster.pods.values():
                with build_opener(ProxyHandler({})).open(
                    f"http://{pod.ip}:9464/metrics", timeout=30
                ) as reply:
                    assert b"swapgate_" in reply.read()

            (home / "policy.toml").write_text((home / "policy.toml").read_text() + "# edited\n")
            cluster.apply_secrets()
            digest = hashlib.sha256((home / "policy.toml").read_bytes()).hexdigest()
            assert digest in signer.swapgate("policy", "reload")
            (first := processes["swapgate-signer-0", "signer"]).terminate()
            first.wait(60)
            assert_trades(agent, devnet, devnet.wallet)
