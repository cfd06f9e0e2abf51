// Short domains.

import { call, get, may } from "../api.js";
import { h, icon } from "../dom.js";
import { badge, button, check, dialog, field, heading, input, items, paged, table, toast } from "../parts.js";

const pathOf = (domain) => `domains/${domain.default ? "default" : encodeURIComponent(domain.name)}`;

function edit(domain = { aliases: [], owners: [], reuse: false }) {
  const submit = ({ name, aliases, owners, root_url, not_found_url, ...ticked }) => {
    const body = {
      aliases: items(aliases),
      owners: items(owners),
      root_url,
      not_found_url,
      keep_path: "keep_path" in ticked,
      reuse: "reuse" in ticked,
    };
    return domain.name
      ? call("PATCH", pathOf(domain), { body })
      : call("POST", "domains", { body: { ...body, name, case_insensitive: "folded" in ticked } });
  };
  return dialog(
    domain.name ?? "Add a domain",
    { verb: domain.name ? "Save" : "Add", submit },
    !domain.name && [
      field(
        "Host name",
        input("name", "", { required: true, placeholder: "go.example.com" }),
        "Point its DNS at your nodes or your CDN.",
      ),
      check("folded", "Slugs match in upper and lower case (this cannot be changed later)"),
    ],
    h(
      "div.columns",
      field("Aliases", input("aliases", domain.aliases.join(", ")), "Other hosts that serve the same links."),
      field(
        "Owners",
        input("owners", domain.owners.join(", "), { placeholder: "Everyone" }),
        "Who may create links here.",
      ),
      field("The bare domain goes to", input("root_url", domain.root_url, { placeholder: "https://" })),
      field("Unknown links go to", input("not_found_url", domain.not_found_url, { placeholder: "https://" })),
    ),
    check("keep_path", "Unknown links keep their path, so that an old shortener can answer", domain.keep_path),
    check(
      "reuse",
      "Any owner may choose a slug that has ended (a printed link may then lead to a stranger)",
      domain.reuse,
    ),
  );
}

const remove = (domain) =>
  dialog(
    `Remove ${domain.name}`,
    { verb: "Remove", danger: true, submit: () => call("DELETE", pathOf(domain)) },
    h("p", "Its links stop working. They are kept, and work again if you add it again."),
  );

export function domains() {
  const then = (action) => async () => {
    if (!(await action())) return;
    toast("Saved.");
    await list.reload();
  };
  const row = (domain) => [
    [
      h("strong", domain.name),
      " ",
      domain.default && badge("default", "good"),
      " ",
      domain.case_insensitive && badge("any case"),
    ],
    domain.aliases.join(", ") || h("span.quiet", "None"),
    domain.owners.join(", ") || h("span.quiet", "Everyone"),
    may("admin") &&
      h(
        "div.row.end",
        button(
          "",
          "Edit",
          then(() => edit(domain)),
        ),
        !domain.default &&
          button(
            ".danger",
            "Remove",
            then(() => remove(domain)),
          ),
      ),
  ];
  const list = paged(
    (page_token) => get("domains", { page_token }).then((page) => [page.domains, page.next_page_token]),
    (all) => table(["Domain", "Aliases", "Open to", ""], all.map(row)),
  );
  return [
    heading(
      "Domains",
      "Each has slugs of its own.",
      may("admin") && button(".primary", [icon("plus"), "Add a domain"], then(edit)),
    ),
    list,
  ];
}
