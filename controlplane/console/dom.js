// Elements from data. A string becomes a text node, and nothing is ever parsed as HTML.

/** An element from `tag.class`, perhaps its attributes and listeners, and its children. */
export function h(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key === "style") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replaces an element's children. What is false or missing is left out. The keyboard keeps its place. */
export function fill(element, ...children) {
  const stops = () => [...element.querySelectorAll("a, button, input, select, summary, [tabindex]")];
  const place = element.contains(document.activeElement) ? stops().indexOf(document.activeElement) : -1;
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  if (place >= 0) (stops()[place] ?? stops()[0])?.focus({ preventScroll: true });
  return element;
}

const ICONS = {
  link: "M10 14a4 4 0 0 0 6 0l3-3a4 4 0 0 0-6-6l-1 1m2 4a4 4 0 0 0-6 0l-3 3a4 4 0 0 0 6 6l1-1",
  chart: "M4 20h16M7 16v-5m5 5V5m5 11V9",
  upload: "M12 15V4M8 8l4-4 4 4M4 15v3a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-3",
  download: "M12 4v11m-4-4 4 4 4-4M4 15v3a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-3",
  globe: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M3 12h18M12 3c-5 5-5 13 0 18 5-5 5-13 0-18",
  key: "M8 12a4 4 0 1 0 0 8 4 4 0 0 0 0-8m3 1 9-9m-4 4 3 3",
  block: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M5.6 5.6l12.8 12.8",
  clock: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18m0 4v5l3 2",
  fleet: "M4 5h16v6H4zm0 8h16v6H4zm4-5h.01M8 16h.01",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14m5 12 4 4",
  theme: "M20 14A8 8 0 0 1 10 4a8 8 0 1 0 10 10",
  leave: "M10 4H5v16h5m5-12 4 4-4 4m4-4H9",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6 6 18",
  alert: "M12 4 3 20h18zm0 6v4m0 3h.01",
};

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  path.setAttribute("d", ICONS[name]);
  for (const pair of Object.entries({ viewBox: "0 0 24 24", class: "icon", "aria-hidden": true }))
    svg.setAttribute(...pair);
  return fill(svg, path);
}

export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const bare = (url) => url.replace(/^https?:\/\//, "");

/** A date, and on request its time, in the reader's zone. */
export function time(text, withClock = false) {
  const style = { dateStyle: "medium", timeStyle: withClock ? "short" : undefined };
  return h("time", { datetime: text, title: text }, new Date(text).toLocaleString(undefined, style));
}

export function save(blob, name) {
  const href = URL.createObjectURL(blob);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
