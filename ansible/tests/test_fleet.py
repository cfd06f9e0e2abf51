"""A control plane, two nodes and an edge. The tests are one story, and run in this order."""

import json
import re
import urllib.parse

import pytest
import yaml
from harness import ANSIBLE, TARGET, Host, Inventory, Visitors, eventually

control, canary, second, edge = HOSTS = [Host(number) for number in range(1, 5)]
NODES = [canary, second]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory, package, certificate):
    def group(**hosts):
        return {"hosts": {name: {"ansible_host": host.address} for name, host in hosts.items()}}

    groups = {
        "control": group(host1=control),
        "node": group(host2=canary, host3=second),
        "edge": group(host4=edge),
        "monitoring": group(host1=control),
    }
    variables = {
        "atalho_public_url": "https://sho.example",
        "atalho_canary_seconds": 1,
        "atalho_ready_seconds": 30,
        "node_port": 80,
        "node_is_public": True,
        "node_certificates": {"all": "{{ vault_certificate }}"},
        "node_settings": {"io": "uring", "edge.ttl": "1h", "edge.fresh_ttl": "1h"},
        "edge_certificates": {"all": "{{ vault_certificate }}"},
        "edge_cache_size": "64m",
        "monitoring_scrape_interval": "1s",
    }
    secrets = {"vault_certificate": certificate.read_text()}
    inventory = Inventory(tmp_path_factory.mktemp("fleet"), groups, variables, secrets)
    inventory.play("site.yml", package)
    control.tell(f"link create {TARGET} --slug page")
    return inventory


@pytest.fixture
def visitors(fleet, certificate):
    doors = [(canary, 80), (canary, 443, certificate), (second, 80), (edge, 443, certificate)]
    return Visitors([lambda door=door: door[0].connect(*door[1:]) for door in doors])


def test_the_playbook_brings_up_a_fleet_that_redirects_purges_and_counts(fleet, certificate):
    control.tell("link create tel:1 --slug edited")
    for host in [*NODES, edge, edge]:
        assert host.leads(80, "/edited") == host.leads(443, "/edited", certificate) == "tel:1"

    def visits():
        edge.sh("systemctl start atalho-clicks; sleep 2")
        stats = json.loads(control.tell("link stats edited --json"))
        return stats["clicks"] + stats["bots"]

    eventually("the edge's hits are counted too", lambda: visits() == 8)
    control.tell("link update edited --url tel:2")
    eventually("the edge is purged", lambda: edge.leads(80, "/edited") == "tel:2")


def test_the_servers_are_confined_and_still_on_io_uring(fleet):
    assert "This port speaks HTTPS" in control.get(8081, "/v1/links").text
    for node in NODES:
        assert re.search(
            r"^atalho_node_uring_threads [1-9]", node.get(8082, "/metrics").text, re.MULTILINE
        )
        status = node.sh(f"cat /proc/{node.show('node', 'MainPID')}/status")
        assert re.search(r"^Uid:\t[1-9]", status, re.MULTILINE) and "Seccomp:\t2" in status
        assert node.sh("sysctl -n net.core.somaxconn") == "65535"
        assert "takes the key" in node.tell("doctor", "node")
    assert re.search(r": [01]\.\d OK", canary.sh("systemd-analyze security atalho@node | tail -1"))
    assert "holds a cluster" in control.tell("doctor --for control")
    for host in HOSTS:
        assert not re.search(r"atalho_[0-9a-f]{16}_|PRIVATE KEY", host.sh("journalctl -o cat"))


def test_a_second_run_changes_nothing(fleet, package):
    said, changes = fleet.play("site.yml", package)
    assert changes == 0, re.findall(r"TASK.*\nchanged", said)


def test_twenty_restarts_fail_no_request(visitors):
    with visitors:
        for _ in range(20):
            canary.sh("systemctl restart atalho@node; sleep 0.2")


def test_a_rolling_upgrade_fails_no_request(fleet, release, visitors):
    package, runs = release(2), [node.show("node", "InvocationID") for node in NODES]
    with visitors:
        fleet.play("upgrade.yml", package)
    assert [host.version() for host in HOSTS] == ["2"] * 4
    assert not {node.show("node", "InvocationID") for node in NODES} & set(runs)
    assert fleet.play("upgrade.yml", package)[1] == 0


@pytest.mark.parametrize(
    "fault, step",
    [
        ("Environment=ATALHO_THREADS=none", "Restart"),
        ("Environment=ATALHO_DENY_FILE=/etc/denied", "Ask a node for it"),
    ],
    ids=["does not start", "does not redirect"],
)
def test_a_broken_release_stops_at_the_canary(fleet, release, visitors, fault, step):
    canary.sh("echo probe.invalid >/etc/denied")
    package, version, run = release(3, fault), canary.version(), second.show("node", "InvocationID")
    # A node that is down for long makes the edge give up on a request that it had sent there.
    visitors.threads = visitors.threads[:6]
    with visitors:
        said, _ = fleet.play("upgrade.yml", package, check=False)
    assert f'failed at \\"{step}\\". host2 is rolled back' in said, said[-3000:]
    assert {host.version() for host in HOSTS} == {version}
    assert second.show("node", "InvocationID") == run


def test_an_upgrade_that_was_cut_short_is_undone(fleet, release):
    canary.put(release(4), "cut.deb")
    canary.sh("dpkg --install cut.deb")
    fleet.play("upgrade.yml", release(2))
    assert canary.version() == "2"


def test_a_stuck_core_is_noticed_and_its_process_replaced(fleet):
    process = canary.show("node", "MainPID")
    thread = canary.sh(f"grep -l serve-0 /proc/{process}/task/*/comm").split("/")[4]
    # As a debugger does, this stops one thread, and waits for its end.
    stop = f"p = ctypes.CDLL(None).ptrace; assert p(0x4206, {thread}, 0, 0) == p(0x4207, {thread}, 0, 0) == 0"
    wait = "[*iter(lambda: os.WIFSTOPPED(os.waitpid(-1, 0x40000000)[1]), False)]"
    canary.sh(f"timeout 60 python3 -c 'import ctypes, os; {stop}; {wait}' >/dev/null 2>&1 &")
    eventually("it says so", lambda: canary.get(8082, "/healthz").status == 503)
    eventually("it is replaced", lambda: canary.show("node", "MainPID") not in [process, "0"])
    assert "Watchdog timeout" in canary.sh("journalctl -u atalho@node")
    assert canary.leads(80, "/page") == TARGET


def test_a_destroyed_control_plane_comes_back_from_its_backup(fleet):
    control.tell("backup /var/backups/atalho.gz")
    links = control.tell("export")
    control.tell("link create tel:3 --slug later")
    control.sh("systemctl stop atalho@control; rm -r /var/lib/atalho/control")
    assert [node.leads(80, "/later") for node in NODES] == ["tel:3"] * 2
    restore = "atalho --config /etc/atalho/control.toml restore - </var/backups/atalho.gz"
    control.sh(f"runuser -u atalho -- {restore}; systemctl start atalho@control")
    assert control.tell("export") == links
    for node in NODES:
        eventually("it has gone back", lambda node=node: node.get(80, "/later").status == 404)
        assert node.leads(80, "/page") == TARGET


def test_prometheus_scrapes_the_fleet_and_every_query_names_a_metric_that_exists(fleet):
    def ask(path):
        return json.loads(control.sh(f"curl -sS --fail-with-body '127.0.0.1:9090/api/v1/{path}'"))[
            "data"
        ]

    def query(text):
        for name, value in [("$region", ".*"), ("$__rate_interval", "1m"), ("$__range", "1h")]:
            text = text.replace(name, value)
        return ask("query?query=" + urllib.parse.quote(text))["result"]

    files = ANSIBLE / "roles/monitoring/files"
    panels = json.loads((files / "dashboard.json").read_text())["panels"]
    charts = [target["expr"] for panel in panels for target in panel.get("targets", [])]
    alerts = [
        rule["expr"]
        for rule in yaml.safe_load((files / "alerts.yml").read_text())["groups"][0]["rules"]
    ]
    selectors = set(re.findall(r"atalho_\w+(?:\{[^}]*\})?", " ".join(charts + alerts)))

    # A sink's metrics begin with the sink.
    control.tell("webhook add http://127.0.0.1:9/")
    control.tell("link create tel:4")
    eventually("all are scraped", lambda: len(query('up{job="atalho"} == 1')) == 3)
    for text in [*sorted(selectors), *charts]:
        eventually(f"{text} has a series", lambda text=text: query(text), 20)
    assert [rule["health"] for rule in ask("rules")["groups"][0]["rules"]] == ["ok"] * len(alerts)
