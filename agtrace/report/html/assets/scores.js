// This file draws score against cost, input against output, and each metric with its interval.
// A point carries its run's number, so that no label can stray to another.

const MARKER_HEIGHT = 18;
const UNIT_FORMATS = {
  fraction: percentage,
  number: formatter({ notation: "compact", maximumSignificantDigits: 3 }),
  dollars: tickDollars,
  seconds: formatter({ style: "unit", unit: "second", unitDisplay: "narrow", maximumSignificantDigits: 3 }),
};
const lowOf = (mean) => mean.low ?? mean.value;
const highOf = (mean) => mean.high ?? mean.value;
const runNumber = (run) =>
  span(run.frontier ? "point-number on-frontier" : "point-number", String(run.number));

/** Return numbers in order as text, with each run of three or more as a range: "1–3, 5". */
function numberRanges(numbers) {
  const runs = [];
  for (const next of [...numbers].sort((a, b) => a - b)) {
    if (runs.at(-1)?.at(-1) === next - 1) runs.at(-1).push(next);
    else runs.push([next]);
  }
  return runs.map((run) => (run.length > 2 ? `${run[0]}–${run.at(-1)}` : run.join(", "))).join(", ");
}

function markerFor(points) {
  const label = numberRanges(points.map((point) => point.number));
  const middle = (values) => (least(values) + most(values)) / 2;
  const [x, y] = [middle(points.map((point) => point.x)), middle(points.map((point) => point.y))];
  return { points, label, x, y, width: MARKER_HEIGHT + 7 * (label.length - 1) };
}

/** Return a marker for each point. Points whose markers would overlap share one. */
function markersFor(points) {
  const markers = [];
  const overlap = (a, b) =>
    Math.abs(a.x - b.x) < (a.width + b.width) / 2 && Math.abs(a.y - b.y) < MARKER_HEIGHT;
  for (const point of points) {
    let marker = markerFor([point]);
    for (let at; (at = markers.findIndex((other) => overlap(marker, other))) >= 0;)
      marker = markerFor([...markers.splice(at, 1)[0].points, ...marker.points]);
    markers.push(marker);
  }
  return markers;
}

/** Return a chart of one series against another, with a point and its intervals for each of these runs. */
function scatterChart(id, width, runs, across, up, { withFrontier = false } = {}) {
  const meansOf = (run) => ({ across: across.means[run.number - 1], up: up.means[run.number - 1] });
  const drawn = runs.map((run) => ({ ...run, ...meansOf(run) })).filter((run) => run.across && run.up);
  if (!drawn.length) return null;
  const axis = (series, top) => ({ top, format: UNIT_FORMATS[series.unit], title: series.title });
  const { x, y, draw } = axes(
    width,
    320,
    axis(across, 1.04 * most(drawn.map((run) => highOf(run.across)))),
    axis(up, most(drawn.map((run) => highOf(run.up)))),
  );
  const points = drawn.map((run) => ({ ...run, x: x(run.across.value), y: y(run.up.value) }));
  const errorBars = points.map(({ across, up, ...point }) => {
    const vertical = `M${point.x} ${y(Math.max(0, lowOf(up)))}V${y(highOf(up))}`;
    const horizontal = `M${x(lowOf(across))} ${point.y}H${x(highOf(across))}`;
    return svg("path", { class: "error", d: vertical + horizontal });
  });
  const isFilled = (point) => withFrontier && point.frontier;
  const markers = markersFor(points).map(({ points, label, x, y, width }) =>
    svg(
      "g",
      { class: points.every(isFilled) ? "marker on-frontier" : "marker" },
      svg("title", {}, points.map((point) => point.name).join(", ")),
      svg("rect", { x: x - width / 2, y: y - MARKER_HEIGHT / 2, width, height: MARKER_HEIGHT, rx: 9 }),
      svg("text", { x, y: y + 4, "text-anchor": "middle" }, label),
    ),
  );
  const frontier = points.filter(isFilled).sort((a, b) => a.x - b.x);
  const corners = frontier.map(({ x, y }) => `${x},${y}`);
  const line = svg("polyline", { class: "frontier", points: corners.join(" ") });
  return html("div", { id }, draw(line, errorBars, markers));
}

/** Return a chart of one series, with a row for each run: its mean as a dot, and its interval as a line. */
function intervalChart(runs, series) {
  const known = series.means.filter(Boolean);
  if (!known.length) return null;
  const from = Math.min(0, least(known.map(lowOf)));
  const to = series.unit === "fraction" ? 1 : ticksTo(Math.max(0, most(known.map(highOf))), 5).at(-1);
  const place = (value) => (value - from) / (to - from || 1);
  const marks = (mean) => {
    const [left, right] = [place(lowOf(mean)), place(highOf(mean))];
    return [
      html("span", { class: "range", style: { left: cssPercent(left), width: cssPercent(right - left) } }),
      html("span", { class: "mean", style: { left: cssPercent(place(mean.value)) } }),
    ];
  };
  const rows = runs.map((run, at) => {
    const didLess = run.skippedWork && series.per === "sample";
    const [value] = series.texts[at].split(" (");
    return html(
      "div",
      { class: didLess ? "interval did-less" : "interval", title: `${run.name}: ${series.texts[at]}` },
      span("name", span("point-number", String(run.number)), run.name),
      div("scale", series.means[at] && marks(series.means[at])),
      span("figure", value),
    );
  });
  const ends = [from, to].map((end) => span("", UNIT_FORMATS[series.unit](end)));
  return div("intervals", html("h4", {}, series.title), rows, div("interval", span(""), div("ends", ends)));
}

function drawScores(view) {
  const [{ runs: listed, scores, measures, cost, input, output }] = data.charts;
  const runs = listed.map((run, at) => ({ ...run, number: at + 1 }));
  const [comparable, leftOut] = [true, false].map((is) => runs.filter((run) => run.isComparable === is));
  const gap = 28;
  const width = view.clientWidth > 760 ? Math.floor((view.clientWidth - gap) / 2) : view.clientWidth;
  const scatters = [
    scatterChart("score-and-cost", width, comparable, cost, scores[0], { withFrontier: true }),
    scatterChart("input-and-output", width, comparable, input, output),
  ].filter(Boolean);
  const group = (heading, series) => {
    const charts = series.map((one) => intervalChart(runs, one)).filter(Boolean);
    return charts.length > 0 && [html("h3", {}, heading), div("interval-charts", charts)];
  };
  const measuresPer = (per) => measures.filter((series) => series.per === per);
  fill(
    view,
    scatters.length > 0 && [
      html("h3", {}, "Score against cost, and output against input"),
      div("scatter-charts", scatters),
      list(
        "legend",
        comparable.map((run) => [runNumber(run), run.name]),
      ),
      quiet(
        "Lines are 95% intervals, which tokens, cost and time get from five samples on. ",
        "Runs that are too close to draw apart share a marker.",
        comparable.some((run) => run.frontier) && " Filled numbers are on the frontier.",
        leftOut.length > 0 &&
          ` Left out, for skipped work, a gap or other samples: ${leftOut.map((run) => run.name).join(", ")}.`,
      ),
    ],
    group("Each score", scores),
    group("Tokens, cost and time per sample", measuresPer("sample")),
    runs.some((run) => run.skippedWork) && quiet("A hollow dot is a run that skipped work."),
    group("Tokens, cost and time per call", measuresPer("call")),
  );
  byId("score-details")?.addEventListener("toggle", fitTables);
}
