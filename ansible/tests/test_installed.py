"""The program as `cargo install` leaves it, in TESTBED_INSTALLED, away from the checkout."""

import http.client
import json
import os
import subprocess

from harness import TARGET, run


def test_it_shortens_and_redirects(tmp_path):
    program, there = (
        os.environ["TESTBED_INSTALLED"],
        {"cwd": tmp_path, "env": {"HOME": str(tmp_path)}},
    )
    ports = [f"--{name}=127.0.0.1:0" for name in ["listen", "api-listen", "ops"]]
    with subprocess.Popen([program, "up", "--json", *ports], stdout=subprocess.PIPE, **there) as up:
        try:
            api = json.loads(up.stdout.readline())["api"]
            short_url = run(program, "link", "create", TARGET, "--api", api, **there).stdout.strip()
            node = http.client.HTTPConnection(short_url.split("/")[2], timeout=60)
            node.request("GET", short_url)
            assert node.getresponse().getheader("Location") == TARGET
        finally:
            up.terminate()
    assert up.returncode == 0
