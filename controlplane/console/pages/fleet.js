// Every part of the cluster, and how far behind it is.

import { get } from "../api.js";
import { h } from "../dom.js";
import { badge, empty, heading, loading, table } from "../parts.js";

const REFRESH_MILLIS = 3000;

function lag(seconds) {
  if (seconds == null) return badge("unknown", "warn");
  return badge(
    seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`,
    seconds < 1 ? "good" : seconds < 30 ? "warn" : "bad",
  );
}

const health = (failure) => (failure ? [badge("failing", "bad"), h("p.small", failure)] : badge("working", "good"));
const section = (title, titles, rows) =>
  rows.length > 0 && [h("h2", title), h("section.card.flush", { "aria-label": title }, table(titles, rows))];

export function fleet() {
  const view = loading("div.stack", async () => {
    const { nodes, writers, regions, edges, sinks } = await get("status");
    const addressOf = (id) => writers.find((writer) => writer.id === id)?.address ?? id;
    return [
      section(
        "Nodes",
        ["Node", "Region", "Follows", "State", "Lag"],
        nodes.map((node) => [
          h("strong", node.name),
          node.region,
          addressOf(node.writer),
          node.leased ? badge("healthy", "good") : badge("not caught up", "warn"),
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
        ["Address", "Region", "Serves", "Lag"],
        writers.map((writer) => [
          h("strong", writer.address),
          writer.region,
          writer.feeds ? "API and nodes" : "API",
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
        sinks.map((sink) => [sink.name, sink.region, lag(sink.lag_seconds), health(sink.failure)]),
      ),
    ];
  });
  const timer = setInterval(() => {
    if (!view.isConnected) clearInterval(timer);
    else if (!document.hidden && !view.ariaBusy) view.reload();
  }, REFRESH_MILLIS);
  return [heading("Fleet", "A lag is the age of the oldest change that has not arrived."), view];
}
