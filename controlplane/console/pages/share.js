// A short link, ready to hand out.

import { at, blob } from "../api.js";
import { bare, h, icon, save } from "../dom.js";
import { button, copy } from "../parts.js";

export function share(link, ...more) {
  const [path, query] = at(link, "/qr");
  const image = h("img.qr", { alt: `QR code of ${link.short_url}`, onload: () => URL.revokeObjectURL(image.src) });
  blob(path, query).then(
    (code) => image.setAttribute("src", URL.createObjectURL(code)),
    () => image.remove(),
  );
  const download = (format) =>
    button(
      "",
      [icon("download"), format.toUpperCase()],
      async () => save(await blob(path, { ...query, format, size: 1024 }), `${link.slug}.${format}`),
      { "aria-label": `Download the QR code as ${format.toUpperCase()}` },
    );
  return h(
    "div.made",
    image,
    h(
      "div.stack.grow",
      h(
        "div",
        h("a.short", { href: link.short_url, target: "_blank", rel: "noreferrer" }, bare(link.short_url)),
        h("span.quiet.clipped", { title: link.url }, link.url),
      ),
      h(
        "div.row",
        button(".primary", [icon("copy"), "Copy"], () => copy(link.short_url)),
        download("png"),
        download("svg"),
        more,
      ),
    ),
  );
}
