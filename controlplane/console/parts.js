// The parts that pages are made of.

import { counted, fill, h, icon } from "./dom.js";

export function toast(text) {
  const note = h("p", text);
  document.getElementById("toasts").append(note);
  setTimeout(() => note.remove(), 5000);
}

export const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?]$/.test(text) ? "" : ".");

/** For the answer to a block. */
export function warnOfNodesBehind(count) {
  if (count > 0) toast(`${counted(count, "node")} may not have this yet. An admin can see which under Fleet.`);
}

/** Runs one thing at a time for a control. It is not disabled, since it would lose the focus. */
async function busy(control, work) {
  if (control.ariaDisabled === "true") return;
  control.ariaDisabled = "true";
  await work().finally(() => {
    control.ariaDisabled = null;
  });
}

export function button(kind, label, action, attributes = {}) {
  const run = async () => action();
  const onclick = () => busy(element, run).catch((error) => toast(sentence(error.message)));
  const element = h(`button${kind}`, { type: "button", onclick, ...attributes }, label);
  return element;
}

export const iconButton = (name, label, action) =>
  button(".plain.square", icon(name), action, { "aria-label": label, title: label });

export async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
  } else {
    // Without HTTPS there is only the old way.
    const oncopy = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", oncopy, { once: true });
    document.execCommand("copy");
  }
  toast("Copied.");
}

export const heading = (title, lead, ...actions) =>
  h(
    "header.row.apart",
    h("div.grow", h("h1", { tabindex: -1 }, title), lead && h("p.quiet", lead)),
    h("div.row", actions),
  );

export const empty = (name, title, text, action) => h("div.empty", icon(name), h("h2", title), h("p", text), action);

export const failure = (error, retry) =>
  h(
    "div",
    { role: "alert" },
    empty("alert", "That did not load", sentence(error.message), button("", "Try again", retry)),
  );

const TONES = {
  active: "good",
  scheduled: "warn",
  paused: "warn",
  expired: "warn",
  blocked: "bad",
  failed: "bad",
  created: "good",
  updated: "warn",
  lost: "bad",
};
export const badge = (text, tone = TONES[text]) => h(`span.badge.${tone ?? "neutral"}`, text);

export const field = (label, control, hint) =>
  h("label.field", h("span", label), control, hint && h("span.quiet.small", hint));
export const input = (name, value, attributes = {}) => h("input", { name, value, autocomplete: "off", ...attributes });
export const check = (name, label, checked) =>
  h("label.check", h("input", { type: "checkbox", name, checked: Boolean(checked) }), label);
export const items = (text) =>
  text
    .split(",")
    .map((item) => item.trim())
    .filter(Boolean);

/** From pairs of a value and its label. */
export function select(name, choices, chosen, attributes = {}) {
  return h(
    "select",
    { name, ...attributes },
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );
}

/** A form that shows why it was refused, and points at the field. */
export function form(name, submit, ...children) {
  const problem = h("p.notice.bad", { role: "alert" });
  const send = async () => {
    fill(problem);
    for (const control of element.elements) control.ariaInvalid = null;
    await submit(Object.fromEntries(new FormData(element)), element);
  };
  const refused = (error) => {
    const control = element.elements[error.code === "slug_taken" ? "slug" : error.field];
    fill(problem, sentence(control ? error.message.replace(`${error.field}: `, "") : error.message));
    control?.closest?.("details")?.setAttribute("open", "");
    control?.setAttribute?.("aria-invalid", "true");
    control?.focus?.();
    if (!control) problem.scrollIntoView({ block: "nearest" });
  };
  const onsubmit = (event) => {
    event.preventDefault();
    busy(element.querySelector("[type=submit]"), send).catch(refused);
  };
  const element = h(name, { onsubmit }, children.slice(0, -1), problem, children.at(-1));
  return element;
}

/** Resolves to what `submit` gives, or to nothing if it is cancelled. */
export function dialog(title, { verb, danger, submit = () => true, cancel = "Cancel" }, ...children) {
  return new Promise((resolve) => {
    const finish = async (values, element) => {
      resolve((await submit(values, element)) ?? true);
      box.close();
    };
    const confirm = h(`button.primary${danger ? ".danger" : ""}`, { type: "submit" }, verb);
    const buttons = h("div.row.end", cancel && button("", cancel, () => box.close()), confirm);
    const onclose = () => {
      box.remove();
      resolve();
    };
    const box = h(
      "dialog",
      { "aria-label": title, onclose },
      form("form.stack", finish, h("h2", title), children, buttons),
    );
    document.body.append(box);
    box.showModal();
  });
}

/** From the titles of columns, and rows of cells. */
export function table(titles, rows) {
  const head = h(
    "tr",
    titles.map((title) => h("th", { scope: "col" }, title || h("span.unseen", "Actions"))),
  );
  return h(
    "div.scrolls",
    { tabindex: 0 },
    h(
      "table",
      h("thead", head),
      h(
        "tbody",
        rows.map((cells) =>
          h(
            "tr",
            cells.map((cell) => h("td", cell)),
          ),
        ),
      ),
    ),
  );
}

/** A box that shows what `load` gives. Of loads that overlap, the last counts. */
export function loading(name, load) {
  let latest;
  const box = h(name, h("p.empty.quiet", "Loading…"));
  box.reload = async () => {
    const mine = {};
    latest = mine;
    box.ariaBusy = "true";
    const shown = await load().catch((error) => failure(error, box.reload));
    if (latest === mine) fill(box, shown).ariaBusy = null;
  };
  box.reload();
  return box;
}

/** A list that grows by pages. `fetchPage` gives items and a token, and `draw` shows all so far. */
export function paged(fetchPage, draw) {
  return loading("section.card.flush", async () => {
    const [all, view] = [[], h("div")];
    let token;
    const more = async () => {
      // A filtered page may be empty, and not the last.
      for (let tries = 0, before = all.length; tries < 10 && all.length === before && token !== null; tries++) {
        const [found, next] = await fetchPage(token);
        all.push(...found);
        token = next;
      }
      fill(view, all.length || !token ? draw(all) : h("p.empty.quiet", "Nothing so far."));
      footer.hidden = !token;
    };
    const footer = h("div.more", button("", "Show more", more));
    await more();
    return [view, footer];
  });
}
