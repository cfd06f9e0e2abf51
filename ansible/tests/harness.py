"""The hosts of testbed/hosts, the playbooks, and visitors."""

import collections
import http.client
import itertools
import os
import re
import ssl
import subprocess
import threading
import time
from pathlib import Path

import yaml

ANSIBLE = Path(__file__).resolve().parent.parent
ROOT = ANSIBLE.parent
TARGET = "https://example.com/page"


def run(*command, check=True, **options):
    done = subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=900, **options
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-1000:]
    return done


def eventually(what, condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.2)


class Host:
    def __init__(self, number):
        self.address = f"10.78.0.{number}"

    def sh(self, script, **options):
        ssh = ["ssh", "-F", os.environ["TESTBED_SSH_CONFIG"], self.address]
        return run(*ssh, f"set -e\n{script}", **options).stdout.strip()

    def put(self, source, path):
        run("scp", "-F", os.environ["TESTBED_SSH_CONFIG"], source, f"{self.address}:{path}")

    def tell(self, words, server="control"):
        return self.sh(f"atalho --config /etc/atalho/{server}.toml {words}")

    def show(self, server, name):
        return self.sh(f"systemctl show --value --property {name} atalho@{server}")

    def version(self):
        return self.sh("dpkg-query --show --showformat '${Version}' atalho")

    def connect(self, port, authority=None):
        if authority is None:
            return http.client.HTTPConnection(self.address, port, timeout=60)
        context = ssl.create_default_context(cafile=authority)
        return http.client.HTTPSConnection(self.address, port, timeout=60, context=context)

    def get(self, port, path, authority=None):
        connection = self.connect(port, authority)
        connection.request("GET", path)
        answer = connection.getresponse()
        answer.text = answer.read().decode()
        connection.close()
        return answer

    def leads(self, port, path, authority=None):
        return self.get(port, path, authority).getheader("Location")


class Inventory:
    """An inventory with a vault, in a folder of its own."""

    def __init__(self, folder, groups, variables, secrets):
        self.folder = folder
        (folder / "group_vars/all").mkdir(parents=True)
        (folder / "hosts.yml").write_text(yaml.safe_dump(groups, sort_keys=False))
        (folder / "group_vars/all/main.yml").write_text(yaml.safe_dump(variables))
        (folder / "password").write_text("testbed")
        self.secrets = yaml.safe_load(run(ANSIBLE / "new-vault").stdout) | secrets
        self.vault = ["--vault-password-file", folder / "password"]
        output = ["--output", folder / "group_vars/all/vault.yml"]
        run("ansible-vault", "encrypt", *self.vault, *output, input=yaml.safe_dump(self.secrets))

    def play(self, playbook, package, check=True):
        """What it printed, and the count of its changes."""
        options = ["-v", "-i", self.folder / "hosts.yml", "-e", f"atalho_package={package}"]
        ssh = {"ANSIBLE_SSH_ARGS": f"-F {os.environ['TESTBED_SSH_CONFIG']}"}
        command = ["ansible-playbook", playbook, *options, *self.vault]
        done = run(*command, check=check, cwd=ANSIBLE, env=os.environ | ssh, input="")
        assert check or done.returncode != 0
        said = done.stdout + done.stderr
        assert not re.search(r"atalho_[0-9a-f]{16}_[0-9a-f]{40}|PRIVATE KEY", said)
        return said, sum(map(int, re.findall(r" changed=(\d+) ", said)))


class Visitors:
    """At each door, one who keeps a connection and one who opens a new one each time.

    Neither ever tries again. The query is new each time, so that no cache can answer.
    """

    def __init__(self, doors):
        self.outcomes, self.longest = collections.Counter(), 0
        self.done, self.lock = threading.Event(), threading.Lock()
        visits = itertools.product(doors, [True, False])
        self.threads = [threading.Thread(target=self.visit, args=visit) for visit in visits]

    def visit(self, door, keeps_alive):
        connection = door()
        while not self.done.wait(0.02):
            began = time.monotonic()
            try:
                connection.request("GET", f"/page?{time.time_ns()}")
                answer = connection.getresponse()
                answer.read()
                outcome = answer.getheader("Location", answer.status)
            except (OSError, http.client.HTTPException) as error:
                outcome = f"{connection.host}:{connection.port} {error!r}"
            if outcome != TARGET or not keeps_alive:
                connection.close()
            with self.lock:
                self.outcomes[outcome] += 1
                self.longest = max(self.longest, time.monotonic() - began)

    def __enter__(self):
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, kind, *_):
        self.done.set()
        for thread in self.threads:
            thread.join()
        print(f"\n{dict(self.outcomes)}, and the longest wait was {self.longest:.2f} s")
        assert kind or (list(self.outcomes) == [TARGET] and self.outcomes[TARGET] > 100)
