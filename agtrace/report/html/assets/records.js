// This file reads the page's data, as agtrace/report/html/records.py wrote it.

const TABLES = "opening runs diffs samples calls blocks parts roles texts spans charts".split(" ");
const data = Object.fromEntries(TABLES.map((name) => [name, []]));

/** Who can have written a text, in the order of the charts. Each has a colour in the style sheet. */
const AUTHORS = {
  app: "your code or task",
  model: "the model",
  tool: "a tool",
  provider: "the provider",
  framework: "a framework",
  unknown: "author unknown",
};
const ORIGINS = Object.keys(AUTHORS);
const FRAMING =
  "Framing is the tokens that a provider adds around messages and tools. No request shows them.";
const colourOf = (origin) => `var(--${origin})`;

/** Return the legend of the authors' colours. */
const authorLegend = () =>
  div("key", html("b", {}, "Written by"), legend(ORIGINS.map((one) => [colourOf(one), AUTHORS[one]])));

async function loadRecords() {
  const binary = atob(byId("records").textContent);
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  for (const line of (await new Response(stream).text()).trimEnd().split("\n")) {
    const [name, record] = JSON.parse(line);
    data[name].push(record);
  }
  for (const run of data.runs) Object.assign(run, { byKey: new Map(), spans: [] });
  const { compare } = new Intl.Collator("en", { numeric: true });
  data.samples.sort((a, b) => compare(a.key, b.key));
  for (const sample of data.samples) {
    sample.calls = sample.calls.map((call) => data.calls[call]);
    data.runs[sample.run].byKey.set(sample.key, sample);
  }
  for (const one of data.spans) data.runs[one.run].spans.push(one);
}

/** Return a run's sample. A program or a lone cassette has one sample, which stands for any key. */
const sampleOf = (run, key) => run.byKey.get(key) ?? run.byKey.get("");

const hasFailed = (call) => "error" in call;
const callName = (call) => (hasFailed(call) ? "Failed attempt" : `Call ${number(call.number)}`);

/** Return these stored texts as one, with the number of their characters that the page does not hold. */
function textOf(...references) {
  const stored = references.map((reference) => [data.texts[reference]].flat());
  return { text: stored.map(([text]) => text).join(""), leftOut: sum(stored.map(([, cut]) => cut ?? 0)) };
}

/** Return a part of a prompt. The lowest bit of its reference says whether it was re-sent. */
function partOf(reference) {
  const [role, tokens, inferred, ...texts] = data.parts[reference >> 1];
  return { ...data.roles[role], tokens, inferred, texts, resent: reference % 2 === 1 };
}
