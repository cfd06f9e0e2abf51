// Clicks over time, and where they came from.

import { blob, get, may, pageOf } from "../api.js";
import { bare, counted, fill, h, icon, number, save } from "../dom.js";
import { button, empty, heading, input, loading, select } from "../parts.js";

const HOUR = 3_600_000;
const DAY = 24 * HOUR;
/** Each has its label, its step and how many of them. */
const PERIODS = {
  day: ["Last 24 hours", HOUR, 24],
  week: ["Last 7 days", DAY, 7],
  month: ["Last 30 days", DAY, 30],
  quarter: ["Last 90 days", DAY, 90],
  year: ["Last year", DAY, 365],
};
const SHARES_SHOWN = 8;
const regions = new Intl.DisplayNames("en", { type: "region" });
const country = (code) => (/^[A-Z]{2}$/.test(code) ? regions.of(code) : code);

const LATE_AFTER = 60_000;
const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** The starts of the last `count` hours or days on the viewer's clock. Not every day has 24 hours. */
function starts(step, count) {
  const now = new Date();
  const hour = now.getTime() - (now.getMinutes() * 60 + now.getSeconds()) * 1000 - now.getMilliseconds();
  const start = (ago) =>
    step === DAY ? new Date(now.getFullYear(), now.getMonth(), now.getDate() - ago).getTime() : hour - ago * HOUR;
  return Array.from({ length: count }, (_, index) => start(count - 1 - index));
}

/** Bars that the pointer or the arrow keys read out. */
function chart(series, times, step) {
  const count = times.length;
  const clicks = new Map(series.map((point) => [Date.parse(point.time), point.clicks]));
  const style =
    step === DAY ? { month: "short", day: "numeric" } : { weekday: "short", hour: "numeric", minute: "2-digit" };
  const points = times.map((at) => [new Date(at).toLocaleString(undefined, style), clicks.get(at) ?? 0]);
  const highest = Math.max(1, ...points.map(([, value]) => value));
  const unit = 2 * 10 ** Math.max(0, Math.floor(Math.log10(highest / 4)));
  const top = Math.ceil(highest / unit) * unit;
  const readout = h("output");
  let current = count - 1;
  const read = (index) => {
    bars[current].classList.remove("read");
    current = Math.max(0, Math.min(count - 1, index));
    bars[current].classList.add("read");
    fill(readout, `${points[current][0]}: ${counted(points[current][1], "click")}`);
  };
  const onkeydown = (event) => {
    const to = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: count }[event.key];
    if (to === undefined) return;
    event.preventDefault();
    read(to);
  };
  const bars = points.map(([, value], index) =>
    h(
      "div",
      { onpointerenter: () => read(index) },
      h("div", { style: { height: value ? `max(2px, ${(100 * value) / top}%)` : "0" } }),
    ),
  );
  return h(
    "div.chart",
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [top, top / 2, 0].map((value) => h("span", number(value))),
    ),
    h(
      "div.bars",
      {
        tabindex: 0,
        role: "group",
        "aria-label": "Clicks over time. The arrow keys read each step.",
        onkeydown,
        onfocus: () => read(current),
      },
      bars,
    ),
    h("div.span", h("span", points[0][0]), readout, h("span", points.at(-1)[0])),
  );
}

function shares(title, all, label = (name) => name) {
  const rest = all.slice(SHARES_SHOWN).reduce((sum, share) => sum + share.count, 0);
  const row = ({ name, count }) =>
    h(
      "li",
      { style: { "--share": `${(100 * count) / all[0].count}%` } },
      h("span.clipped", { title: name }, label(name)),
      h("strong", number(count)),
    );
  return h(
    "section.card.stack",
    { "aria-label": title },
    h("h2", title),
    h("ul.shares", all.slice(0, SHARES_SHOWN).map(row)),
    rest > 0 && h("p.quiet.small", `${number(rest)} from ${all.length - SHARES_SHOWN} more`),
  );
}

export const figure = (count, name) => h("p", h("strong", number(count)), h("span.quiet", name));

/** What keeps the figures from being whole or exact, if anything does. */
function caveats({ counted_through, coarse_visits, lost_before }) {
  const through = new Date(counted_through);
  const late =
    through.getTime() === 0
      ? "The counts of an earlier release are still being moved, and some are missing."
      : `Clicks are counted only through ${through.toLocaleString()}, since a node has not delivered the later ones.`;
  return [
    Date.now() - through > LATE_AFTER && h("p.quiet.small", { role: "status" }, late),
    Boolean(lost_before) &&
      h("p.quiet.small", `The clicks from before ${new Date(lost_before).toLocaleString()} were lost with their file.`),
    coarse_visits > 0 &&
      h(
        "p.quiet.small",
        `An earlier release counted ${counted(coarse_visits, "visit")} by the hour or the day, so their times are estimates.`,
      ),
  ];
}

const topLink = (url) => h("a", { href: pageOf({ domain: "", slug: url }) }, bare(url));

/** The stats at `path`, for a period that can be chosen. `query` may change between loads. */
export function stats(path, query) {
  const period = select(
    "period",
    Object.entries(PERIODS).map(([key, [label]]) => [key, label]),
    "month",
    { "aria-label": "Period", oninput: () => box.reload() },
  );
  const span = () => {
    const [, step, count] = PERIODS[period.value];
    return [starts(step, count), step];
  };
  const asked = ([[first], step]) => ({
    ...query,
    from: new Date(first).toISOString(),
    tz: ZONE,
    interval: step === DAY ? "day" : "hour",
  });
  const box = loading("div.stack", async () => {
    const shown = span();
    const found = await get(path, asked(shown));
    const figures = h(
      "div.figures",
      figure(found.clicks, "Clicks"),
      figure(found.visitors, "Visitors"),
      found.scans > 0 && figure(found.scans, "Scans"),
      figure(found.bots, "Bots and previews"),
      found.imported_clicks > 0 && figure(found.imported_clicks, "Before the import"),
    );
    if (found.clicks === 0)
      return h(
        "section.card",
        figures,
        caveats(found),
        empty("chart", "No clicks in this period", "A click shows here within a few seconds."),
      );
    return [
      h("section.card.stack", figures, caveats(found), chart(found.series, ...shown)),
      found.top_links.length > 0 && shares("Top links", found.top_links, topLink),
      h(
        "div.columns",
        shares("Countries", found.countries, country),
        shares("Referrers", found.referrers),
        shares("Devices", found.devices),
        shares("Browsers", found.browsers),
        shares("Systems", found.systems),
        shares("Campaigns", found.campaigns),
      ),
    ];
  });
  const download = async () => save(await blob(path, { ...asked(span()), format: "csv" }), "clicks.csv");
  const section = h(
    "div.stack",
    h("div.row.apart", h("h2", "Clicks"), h("div.row", period, button("", [icon("download"), "CSV"], download))),
    box,
  );
  return Object.assign(section, { reload: box.reload });
}

export function analytics() {
  const query = {};
  const section = stats("stats", query);
  const onchange = ({ target }) => {
    query[target.name] = target.value.trim();
    section.reload();
  };
  const filter = (name, label) =>
    input(name, "", { type: "search", placeholder: label, "aria-label": label, size: 12, onchange });
  return [
    heading(
      "Analytics",
      may("moderator") ? "Every owner’s links together." : "All of your links together.",
      filter("tag", "Tag"),
      may("moderator") && filter("owner", "Owner"),
    ),
    section,
  ];
}
