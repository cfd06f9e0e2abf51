"""render_vcl.py ROLE PURGER NODE...: prints the VCL that the edge role writes for those nodes."""

import re
import sys
from pathlib import Path

import jinja2

role, purger, nodes = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
controls = ["127.0.0.1", purger]
fleet = {node: dict(zip(["host", "port"], node.split(":"), strict=True)) for node in nodes}

# As much of Ansible as the template uses.
ansible = jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined)
ansible.globals["lookup"] = lambda _, name: (role / "files" / name).read_text()
ansible.filters["regex_replace"] = lambda text, pattern, new: re.sub(pattern, new, text)

template = ansible.from_string((role / "templates/atalho.vcl.j2").read_text())
print(
    template.render(
        atalho_nodes=nodes,
        atalho_controls=controls,
        atalho_fleet=fleet | {address: {"address": address} for address in controls},
    )
)
