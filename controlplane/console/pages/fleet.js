// Every part of the cluster, and how far behind it is.

import { call, get } from "../api.js";
import { h, time } from "../dom.js";
import { badge, button, empty, heading, loading, sentence, table } from "../parts.js";

const REFRESH_MILLIS = 3000;

function lag(seconds) {
  if (seconds == null) return badge("unknown", "warn");
  return badge(
    seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`,
    seconds < 1 ? "good" : seconds < 30 ? "warn" : "bad",
  );
}

const health = (failure) => (failure ? [badge("failing", "bad"), h("p.small", failure)] : badge("working", "good"));
const told = (problems) => problems.map((problem) => h("p.small", sentence(problem)));

function stateOf(node, onForgotten) {
  if (node.state !== "cut_off")
    return [node.state === "healthy" ? badge("healthy", "good") : badge("not caught up", "warn"), told(node.problems)];
  return [
    badge("cut off", "bad"),
    h("p.small", "Since ", time(node.cut_off_since, true), ". It may still serve old links and miss blocks."),
    button("", "It is gone: forget it", () => call("DELETE", `nodes/${node.id}`).then(onForgotten)),
  ];
}

function stateOfSink({ failure, has_failed_events }) {
  return [
    health(failure),
    has_failed_events && h("p.small", "Events have been set aside: see `atalho webhook failures`."),
  ];
}

const section = (title, titles, rows) =>
  rows.length > 0 && [h("h2", title), h("section.card.flush", { "aria-label": title }, table(titles, rows))];

export function fleet() {
  const view = loading("div.stack", async () => {
    const { nodes, writers, regions, edges, sinks, damaged_rows } = await get("status");
    const addressOf = (id) => writers.find((writer) => writer.id === id)?.address ?? id;
    return [
      section(
        "Nodes",
        ["Node", "Region", "Follows", "State", "Lag"],
        nodes.map((node) => [
          h("strong", node.name),
          node.region,
          addressOf(node.writer),
          stateOf(node, () => view.reload()),
          lag(node.lag_seconds),
        ]),
      ) ||
        h(
          "section.card",
          empty(
            "fleet",
            "No node is connected",
            "Links can be created, but nothing redirects them until `atalho node` runs.",
          ),
        ),
      section(
        "Control planes",
        ["Address", "Region", "Serves", "State", "Lag"],
        writers.map((writer) => [
          h("strong", writer.address),
          writer.region,
          writer.feeds ? "API and nodes" : "API",
          writer.problems.length ? [badge("needs attention", "bad"), told(writer.problems)] : badge("working", "good"),
          lag(writer.lag_seconds),
        ]),
      ),
      section(
        "Regions",
        ["Region", "State", "Slots", "Lag"],
        regions.map((region) => [
          [h("strong", region.name), " ", region.lead && badge("lead")],
          badge(region.state),
          `${region.slots} of 256`,
          lag(region.lag_seconds),
        ]),
      ),
      section(
        "Edges",
        ["Edge", "Region", "Purges waiting", "State"],
        edges.map((edge) => [edge.name, edge.region, edge.backlog, health(edge.failure)]),
      ),
      section(
        "Events",
        ["Sink", "Region", "Lag", "State"],
        sinks.map((sink) => [sink.name, sink.region, lag(sink.lag_seconds), stateOfSink(sink)]),
      ),
      section(
        "Damaged rows",
        ["Table", "Row", "Cause"],
        damaged_rows.map((row) => [row.table, `${row.partition} ${row.sort}`, row.cause]),
      ),
    ];
  });
  const timer = setInterval(() => {
    if (!view.isConnected) clearInterval(timer);
    else if (!document.hidden && !view.ariaBusy) view.reload();
  }, REFRESH_MILLIS);
  return [heading("Fleet", "A lag is the age of the oldest change that has not arrived."), view];
}
