import { h, svg, patch } from "./dom.js";
import { clock, duration } from "./format.js";

const WIDTH = 300, HEIGHT = 100;
const SHORTEST_SPAN = 60_000;
// Samples further apart than this are not joined, since nothing is known between them.
const LONGEST_GAP = 10_000;

/** ceiling returns a round number, at least n, whose half is round too. */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 1)));
  return [2, 4, 6, 8, 10].find((step) => step * power >= n) * power;
}

/**
 * chart returns a card with a line chart, and draw(samples, series) to refresh it.
 * A sample has a time, `at`. A series is {name, tone, value(sample)}.
 */
export function chart(title, { format, scale, top, empty }) {
  const element = h("figure.card");
  let samples = [], series = [], pointer = null;
  element.onpointermove = (event) => {
    const box = element.querySelector("svg")?.getBoundingClientRect();
    pointer = box ? (event.clientX - box.left) / box.width : null;
    render();
  };
  element.onpointerleave = () => ((pointer = null), render());

  function render() {
    if (!series.length || !samples.length) {
      return patch(element, h("header", h("h2", title)), h("p.empty", series.length ? "Measuring…" : empty));
    }
    const end = samples.at(-1).at, span = Math.max(end - samples[0].at, SHORTEST_SPAN);
    const most = top ?? ceiling(Math.max(...series.flatMap((s) => samples.map(s.value))));
    const x = (sample) => (WIDTH * (1 - (end - sample.at) / span)).toFixed(1);
    const y = (value) => (HEIGHT * (1 - Math.min(value / most, 1))).toFixed(1);
    const shown = (pointer !== null && samples.find((sample) => x(sample) >= pointer * WIDTH)) || samples.at(-1);
    const stretches = [];
    samples.forEach((sample, i) => (i && sample.at - samples[i - 1].at < LONGEST_GAP ? stretches.at(-1).push(sample) : stretches.push([sample])));

    const lines = series.toReversed().map((s) => stretches.map((stretch) => {
      const points = stretch.map((sample) => `${x(sample)},${y(s.value(sample))}`).join(" ");
      return svg(`g.${s.tone}`,
        svg("polygon.area", { points: `${x(stretch[0])},${HEIGHT} ${points} ${x(stretch.at(-1))},${HEIGHT}` }),
        svg("polyline.trace", { points }));
    }));
    patch(element,
      h("header", h("h2", title), pointer !== null && h("span.muted", clock(shown.at))),
      h("ul.legend", series.map((s) => h("li", h(`span.dot.${s.tone}`), s.name, h("b", format(s.value(shown)))))),
      h("div.plot", { "aria-hidden": "true" },
        h("div.scale", [most, most / 2, 0].map((value) => h("span", scale(value)))),
        svg("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none" },
          [0, HEIGHT / 2, HEIGHT].map((at) => svg("line", { x2: WIDTH, y1: at, y2: at })),
          lines,
          pointer !== null && svg("line.cursor", { x1: x(shown), x2: x(shown), y2: HEIGHT })),
        h("div.span", h("span", duration(span) + " ago"), h("span", "now"))));
  }

  return { element, draw: (...args) => (([samples, series] = args), render()) };
}
