// API keys.

import { call, get, session } from "../api.js";
import { h, icon, time } from "../dom.js";
import { badge, button, copy, dialog, field, heading, input, paged, select, table } from "../parts.js";

const ROLES = [
  ["editor", "Editor: creates and changes its owner’s links"],
  ["viewer", "Viewer: reads its owner’s links"],
  ["moderator", "Moderator: also reads and blocks everyone’s"],
  ["admin", "Admin: everything"],
  ["node", "Node: runs a server that redirects"],
];

async function create() {
  const submit = ({ rate_per_second, ...rest }) =>
    call("POST", "keys", { body: { ...rest, rate_per_second: rate_per_second ? Number(rate_per_second) : null } });
  const made = await dialog(
    "New key",
    { verb: "Create", submit },
    field(
      "Owner",
      input("owner", "", { required: true, placeholder: "marketing" }),
      "Keys with the same owner share its links.",
    ),
    field("Role", select("role", ROLES)),
    h(
      "div.columns",
      field("Name", input("name", "", { placeholder: "What it is for" })),
      field("Calls a second", input("rate_per_second", "", { type: "number", step: "any", placeholder: "No limit" })),
    ),
  );
  if (!made) return;
  await dialog(
    "Copy the key now",
    { verb: "Done", cancel: null },
    h("p", "It is not shown again."),
    h("code.secret", made.key),
    button("", [icon("copy"), "Copy"], () => copy(made.key)),
  );
}

const revoke = (key) =>
  dialog(
    `Revoke ${key.name ?? key.id}`,
    { verb: "Revoke", danger: true, submit: (query) => call("DELETE", `keys/${key.id}`, { query }) },
    h(
      "p",
      key.id === session().key_id
        ? "You signed in with this key, and will be signed out."
        : "Whatever uses it stops working within seconds.",
    ),
    field("Reason", input("reason"), "For the audit trail."),
  );

export function keys() {
  const row = (key) => [
    [
      h("strong", key.name ?? "Unnamed"),
      " ",
      key.id === session().key_id && badge("yours", "good"),
      h("code.quiet.clipped", key.id),
    ],
    key.owner,
    key.role,
    time(key.created_at),
    h(
      "div.row.end",
      key.revoked_at ? badge("revoked") : button(".danger", "Revoke", () => revoke(key).then(list.reload)),
    ),
  ];
  const list = paged(
    (page_token) => get("keys", { page_token }).then((page) => [page.keys, page.next_page_token]),
    (all) => table(["Key", "Owner", "Role", "Created", ""], all.map(row)),
  );
  return [
    heading(
      "Keys",
      "For people who sign in here, and for programs.",
      button(".primary", [icon("plus"), "New key"], () => create().then(list.reload)),
    ),
    list,
  ];
}
