// What can be done to one link, or to several at once.

import { act, insist, may, mayEdit } from "../api.js";
import { counted, h } from "../dom.js";
import { button, dialog, field, input, items, sentence, toast, warnOfNodesBehind } from "../parts.js";

const reason = () => field("Reason", input("reason"), "For the audit trail.");
const tags = () => field("Tags", input("tags", "", { required: true, placeholder: "spring, newsletter" }));
const isGone = (link) => link.state === "deleted" || link.state === "expired";

/** Each has its verb, whom it suits, what it asks first, and its call. */
const ACTIONS = [
  {
    verb: "Tag",
    inBulk: true,
    suits: mayEdit,
    ask: tags,
    run: (link, given) => act("PATCH", link, "", { add_tags: items(given.tags) }),
  },
  {
    verb: "Untag",
    inBulk: true,
    suits: mayEdit,
    ask: tags,
    run: (link, given) => act("PATCH", link, "", { remove_tags: items(given.tags) }),
  },
  {
    verb: "Pause",
    suits: (link) => mayEdit(link) && !link.paused && !isGone(link),
    run: (link) => act("PATCH", link, "", { paused: true }),
  },
  {
    verb: "Resume",
    suits: (link) => mayEdit(link) && link.paused && !link.deleted,
    run: (link) => act("PATCH", link, "", { paused: false }),
  },
  { verb: "Restore", suits: (link) => mayEdit(link) && isGone(link), run: (link) => act("POST", link, "/restore") },
  {
    verb: "Delete",
    danger: true,
    suits: (link) => mayEdit(link) && link.state !== "deleted",
    ask: () => h("p", "Visitors will be told that it was deleted. It can be restored during the grace period."),
    run: (link) => act("DELETE", link),
  },
  {
    verb: "Block",
    danger: true,
    suits: (link) => may("moderator") && link.blocked_by !== "link",
    ask: reason,
    run: (link, given) => act("POST", link, "/block", given),
  },
  {
    verb: "Unblock",
    suits: (link) => may("moderator") && link.blocked_by === "link",
    ask: reason,
    run: (link, given) => act("POST", link, "/unblock", given),
  },
];

async function runOnAll(action, links, given) {
  const [waiting, failures] = [[...links], []];
  let nodesBehind = 0;
  const work = async () => {
    while (waiting.length) {
      const link = waiting.pop();
      const answer = await insist(() => action.run(link, given)).catch((error) => failures.push([link, error]));
      nodesBehind = Math.max(nodesBehind, answer?.nodes_behind ?? 0);
    }
  };
  await Promise.all(Array.from({ length: 6 }, work));
  if (failures.length === links.length) throw failures[0][1];
  warnOfNodesBehind(nodesBehind);
  const [link, error] = failures[0] ?? [];
  toast(
    `Changed ${counted(links.length - failures.length, "link")}.${link ? ` ${failures.length} failed, such as ${link.slug}: ${sentence(error.message)}` : ""}`,
  );
}

/** A button for each action that suits any of `links`. */
export function actions(links, { inBulk, onDone }) {
  return ACTIONS.filter((action) => (inBulk || !action.inBulk) && links.some(action.suits)).map((action) => {
    const suited = links.filter(action.suits);
    const submit = (given) => runOnAll(action, suited, given).then(onDone);
    const title = `${action.verb} ${inBulk ? counted(suited.length, "link") : "this link"}`;
    return button(action.danger ? ".danger" : "", action.verb, () =>
      action.ask ? dialog(title, { ...action, submit }, action.ask()) : submit(),
    );
  });
}
