// Blocks of every link to a host, or of an owner.

import { call, get } from "../api.js";
import { h, icon, time } from "../dom.js";
import {
  badge,
  button,
  dialog,
  empty,
  field,
  heading,
  input,
  paged,
  select,
  table,
  warnOfNodesBehind,
} from "../parts.js";

const change = (verb, { kind, name, reason }) =>
  call("POST", `${kind}s/${encodeURIComponent(name.trim())}/${verb}`, { body: { reason } }).then((block) =>
    warnOfNodesBehind(block.nodes_behind),
  );
const reason = () => field("Reason", input("reason"), "For the audit trail.");

const block = () =>
  dialog(
    "Block many links",
    { verb: "Block", danger: true, submit: (given) => change("block", given) },
    field(
      "Stop",
      select("kind", [
        ["host", "Every link to a host and its subdomains"],
        ["owner", "Every link of an owner"],
      ]),
    ),
    field("Host or owner", input("name", "", { required: true, placeholder: "phishing.example" })),
    reason(),
  );

const unblock = (one) =>
  dialog(
    `Unblock ${one.name}`,
    { verb: "Unblock", submit: (given) => change("unblock", { ...one, ...given }) },
    reason(),
  );

export function blocks() {
  const row = (one) => [
    h("strong", one.name),
    badge(one.kind),
    one.reason,
    time(one.updated_at, true),
    h(
      "div.row.end",
      button("", "Unblock", () => unblock(one).then(list.reload)),
    ),
  ];
  const list = paged(
    (page_token) => get("blocks", { page_token }).then((page) => [page.blocks, page.next_page_token]),
    (all) =>
      all.length
        ? table(["Blocked", "Kind", "Reason", "Since", ""], all.map(row))
        : empty(
            "block",
            "No host or owner is blocked",
            "A block stops all of its links within a second, and refuses new ones.",
          ),
  );
  const single = h("a.button", { href: "#/?state=blocked" }, "Blocked links");
  return [
    heading(
      "Blocks",
      "To stop one link, open it from the list.",
      single,
      button(".primary", [icon("plus"), "Block"], () => block().then(list.reload)),
    ),
    list,
  ];
}
