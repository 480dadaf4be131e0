// Draws /status.json. Text from the collector enters the page only as text nodes.
"use strict";

const REFRESH_MILLISECONDS = 2000;
const TIMEOUT_MILLISECONDS = 5000;
// Ten seconds and a minute, as for the rates in the report.
const SMOOTHING_SAMPLES = { received: 5, written: 30 };
const FILES_AT_FIRST = 12;
const STATES = {
  ok: "Healthy",
  failing: "Writes are failing",
  blocked: "Not taking events",
  unready: "Starting or stopping",
  silent: "No answer",
};
// In place of "Writes are failing", when every problem is that of a `tail`.
const LINES_MISSING = "Lines are missing";

/** The lists that are shown whole. @type {Set<string>} */
const expanded = new Set();
/** @type {object | undefined} */
let latest;

/** @type {(number: number) => string} */
const whole = (number) => Math.round(number).toLocaleString("en");
/** @type {(number: number) => string} */
const short = (number) => number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
/** @type {(number: number, noun: string) => string} */
const plural = (number, noun) => (number === 1 ? noun : `${noun}s`);
/** @type {(numbers: number[]) => number} */
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);

/** @type {(bytes: number) => string} */
function size(bytes) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  const number = bytes / 1024 ** power;
  return `${Number(number.toFixed(number < 100 ? 1 : 0))} ${units[power]}`;
}

/** @type {(seconds: number) => string} */
function duration(seconds) {
  const s = Math.max(Math.round(seconds), 0);
  const both = (large, largeUnit, small, smallUnit) =>
    `${Math.floor(large)} ${largeUnit}` + (small >= 1 ? ` ${Math.floor(small)} ${smallUnit}` : "");
  if (s < 60) return `${s} s`;
  if (s < 3600) return both(s / 60, "min", s % 60, "s");
  if (s < 86400) return both(s / 3600, "h", (s % 3600) / 60, "min");
  return both(s / 86400, "d", (s % 86400) / 3600, "h");
}

/** `name` is a tag and its classes, as in `p.quiet`. @type {(name: string, ...children: any[]) => HTMLElement} */
function html(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

/** @type {(tag: string, attributes: object, ...children: any[]) => SVGElement} */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

/** Leaves what has not changed alone, so that a selection in it survives. @type {(id: string, ...children: any[]) => void} */
function fill(id, ...children) {
  const element = document.getElementById(id);
  const next = element.cloneNode();
  next.append(...children);
  if (!next.isEqualNode(element)) element.replaceChildren(...next.childNodes);
}

/** @type {(columns: string[], rows: HTMLElement[]) => HTMLElement} */
function table(columns, rows) {
  const head = html("tr", ...columns.map((column) => html("th", column)));
  return html("div.table", html("table", html("thead", head), html("tbody", ...rows)));
}

/** @type {(name: string, ...cells: any[]) => HTMLElement} */
const row = (name, ...cells) => html(name, ...cells.map((cell) => html("td", ...[cell].flat())));

/** The least round number from `value` up. @type {(value: number, base: number) => number} */
function ceiling(value, base) {
  let unit = 1;
  while (unit * base <= value) unit *= base;
  const steps = [1, 10, 100].flatMap((power) => [2, 4, 6, 8, 10].map((step) => step * power));
  return unit * (steps.find((step) => step * unit >= value) ?? base);
}

/** @type {(id: string, series: Record<string, number[][]>, now: number, base: number, format: Function) => void} */
function chart(id, series, now, base, format) {
  const { clientWidth: width, clientHeight: height } = document.getElementById(id);
  const [left, top, bottom] = [56, 8, height - 20];
  const points = Object.values(series).flat();
  const age = now - Math.min(now, ...points.map(([time]) => time));
  const span = [60, 120, 300].find((seconds) => seconds >= age) ?? 600;
  const most = ceiling(Math.max(0, ...points.map(([, value]) => value)), base);
  const x = (time) => Math.max(left, width - 1 - ((now - time) / span) * (width - 1 - left));
  const y = (value) => bottom - (value / most) * (bottom - top);

  const grid = [0, most / 2, most].flatMap((value) => [
    svg("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
    svg("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value)),
  ]);
  const times = [
    svg("text", { x: left, y: height - 3 }, `${duration(span)} ago`),
    svg("text", { x: width, y: height - 3, "text-anchor": "end" }, "now"),
  ];
  const lines = Object.entries(series).filter(([, line]) => line.length).map(([name, line]) => {
    const path = line.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
    const area = `${x(line[0][0])},${bottom} ${path} ${x(now)},${bottom}`;
    return svg("g", { class: name }, svg("polygon", { points: area }), svg("polyline", { points: path }));
  });
  fill(id, svg("svg", {}, ...grid, ...times, ...lines));
}

/** @type {(history: object[], total: string) => number[][]} */
function rates(history, total) {
  const points = history.map((sample, index) => {
    const earlier = history[Math.max(index - SMOOTHING_SAMPLES[total], 0)];
    return [sample.time, Math.max(sample[total] - earlier[total], 0) / (sample.time - earlier.time)];
  });
  return points.filter(([, rate]) => Number.isFinite(rate));
}

/** @type {(report: object) => HTMLElement[]} */
function figures(report) {
  const buffers = report.outputs.map((output) => output.buffer).filter(Boolean);
  const oldest = Math.min(...buffers.map((buffer) => buffer.oldest ?? Infinity));
  const events = sum(buffers.map((buffer) => buffer.waiting_events));
  const figure = (title, value, unit) => html("section", html("h2", title), html("strong", value), html("span.quiet", unit));
  return [
    figure("Received", short(report.received_rate), "events/s"),
    figure("Written", short(report.written_rate), "events/s"),
    figure("Waiting", size(sum(buffers.map((b) => b.waiting_bytes))), `${short(events)} ${plural(events, "event")}`),
    figure("Oldest waiting event", oldest === Infinity ? "none" : duration(report.time - oldest), ""),
  ];
}

/** @type {(number: number, what: string) => HTMLElement} */
const count = (number, what) => html("span", html("b", whole(number)), ` ${what}`);
/** @type {(number: number, what: string) => HTMLElement | false} */
const countIfAny = (number, what) => number > 0 && count(number, what);
/** @type {(number: number, what: string) => HTMLElement | false} */
const alarmIfAny = (number, what) => number > 0 && html("span.alarming", count(number, what));

/** @type {(buffer: object) => HTMLElement} */
function usage(buffer) {
  const used = html("span");
  used.style.width = `${Math.min((100 * buffer.waiting_bytes) / buffer.limit_bytes, 100)}%`;
  const text = `Buffer ${size(buffer.waiting_bytes)} of ${size(buffer.limit_bytes)}, ${size(buffer.disk_bytes)} on disk`;
  return html("span.usage", text, html("span.bar", used));
}

/** @type {(file: object, now: number) => HTMLElement} */
function fileRow({ path, events, bytes, next_flush, failure }, now) {
  const why = failure && [
    html("p.reason", failure.reason),
    html("p", `Failing for ${duration(now - failure.since)}, attempt ${failure.attempts}. The events are kept.`),
  ];
  const next = next_flush - now >= 1 ? `in ${duration(next_flush - now)}` : "now";
  return row(failure ? "tr.failing" : "tr", [html("code", path), ...(why ?? [])], whole(events), size(bytes), next);
}

/**
 * A table of the first `items`, which are those that the collector lists out of `total`.
 * @type {(key: string, columns: string[], items: object[], toRow: Function, total: number, noun: string) => any[]}
 */
function list(key, columns, items, toRow, total, noun) {
  const shown = expanded.has(key) ? items : items.slice(0, FILES_AT_FIRST);
  const button = shown.length < items.length && html("button", "Show more");
  if (button) button.dataset.list = key;
  return [
    shown.length > 0 && table(columns, shown.map(toRow)),
    total > shown.length && html("p.more", `${whole(shown.length)} of ${whole(total)} ${plural(total, noun)}`, button),
  ];
}

/** @type {(id: string, buffer: object, now: number) => any[]} */
const files = (id, buffer, now) =>
  list(`output ${id}`, ["File", "Events", "Size", "Next write"], buffer.files, (file) => fileRow(file, now), buffer.waiting_files, "waiting file");

/** @type {(output: object, now: number) => HTMLElement} */
function outputCard({ id, type, events, namenodes, active_namenode, buffer }, now) {
  const chip = (address) => (address === active_namenode ? html("span.active", `${address} active`) : html("span", address));
  return html(
    "section",
    html("h2", id, html("span.quiet", `${type} output`), html("span.namenodes", ...namenodes.map(chip))),
    html(
      "p.counts",
      countIfAny(events.recovered, "recovered"),
      count(events.received, "received"),
      count(events.written, "written"),
      buffer && count(buffer.waiting_events, "waiting"),
      countIfAny(events.resent, "re-sent, stored once"),
      alarmIfAny(events.refused, "refused"),
      alarmIfAny(events.diverted, "given to the secondary"),
      alarmIfAny(events.set_aside, "set aside"),
      alarmIfAny(events.dropped, "dropped"),
      buffer && usage(buffer),
    ),
    ...(buffer ? files(id, buffer, now) : []),
  );
}

/** @type {(file: object) => HTMLElement} */
function tailedRow({ path, offset, lag_bytes, rotated_files, error }) {
  const rotated = rotated_files > 0 && html("span.quiet", ` and ${whole(rotated_files)} rotated ${plural(rotated_files, "file")}`);
  return row(error ? "tr.failing" : "tr", [html("code", path), rotated, error && html("p.reason", error)], whole(offset), error ? "unknown" : size(lag_bytes));
}

/** @type {(gap: object, now: number) => HTMLElement} */
const gapRow = ({ time, path, bytes, cause }, now) =>
  row("tr.failing.gap", [html("code", path), html("p.reason", cause)], `${duration(now - time)} ago`, bytes > 0 ? `at least ${size(bytes)}` : "unknown");

/** @type {(input: object, now: number) => HTMLElement} */
function tailCard({ id, tail }, now) {
  return html(
    "section",
    html("h2", id, html("span.quiet", "tail input")),
    html(
      "p.counts",
      count(tail.followed_files, plural(tail.followed_files, "file")),
      html("span", html("b", size(tail.lag_bytes)), " lag"),
      countIfAny(tail.rotations, plural(tail.rotations, "rotation")),
      alarmIfAny(tail.unreadable_files, "unreadable"),
      alarmIfAny(tail.gap_count, plural(tail.gap_count, "gap")),
    ),
    ...list(`files ${id}`, ["File", "Offset", "Lag"], tail.files, tailedRow, tail.followed_files, "file"),
    ...list(`gaps ${id}`, ["Gap in", "Found", "Lost"], tail.gaps, (gap) => gapRow(gap, now), tail.gap_count, "gap"),
  );
}

/** @type {(report: object) => HTMLElement} */
function inputsCard({ inputs, unmatched, filtered, errors }) {
  const rows = inputs.map((input) =>
    row("tr", input.id, whole(input.connections), whole(input.events), size(input.bytes), whole(input.refused_frames), whole(input.invalid_entries)),
  );
  const routing = [
    alarmIfAny(unmatched, `${plural(unmatched, "event")} matched no output`),
    alarmIfAny(errors, `${plural(errors, "event")} met an error`),
    countIfAny(filtered, `${plural(filtered, "event")} filtered out`),
  ];
  return html(
    "section",
    html("h2", "Inputs"),
    routing.some(Boolean) && html("p.counts", ...routing),
    table(["Source", "Connections", "Events", "Read", "Refused frames", "Invalid entries"], rows),
  );
}

/** @type {(state: string, problems: string[]) => void} */
function showState(state, problems) {
  document.body.dataset.state = state;
  const tailProblems = sum(latest?.inputs.map((input) => input.tail?.problems.length ?? 0) ?? []);
  const name = state === "failing" && tailProblems === problems.length ? LINES_MISSING : STATES[state];
  document.title = [name, latest?.host, "logchute"].filter(Boolean).join(" · ");
  fill("state", name);
  fill("problems", ...problems.map((problem) => html("p", problem)));
}

function draw() {
  if (!latest) return;
  const { history, time } = latest;
  fill("host", latest.host);
  fill("about", `${latest.version} · up ${duration(time - latest.started)}`);
  fill("figures", ...figures(latest));
  chart("rates", { received: rates(history, "received"), written: rates(history, "written") }, time, 1000, short);
  chart("backlog", { waiting: history.map((sample) => [sample.time, sample.waiting_bytes]) }, time, 1024, size);
  fill("outputs", ...latest.outputs.map((output) => outputCard(output, time)));
  fill("tails", ...latest.inputs.filter((input) => input.tail).map((input) => tailCard(input, time)));
  fill("inputs", inputsCard(latest));
}

async function refresh() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    latest = await response.json();
    showState(latest.state, latest.problems);
    // Someone who is copying a path should not have it replaced under the pointer.
    if (getSelection().isCollapsed) draw();
  } catch (error) {
    showState("silent", [`The collector does not answer (${error.message}). What follows is the last it said.`]);
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

addEventListener("click", ({ target }) => {
  if (!target.dataset.list) return;
  expanded.add(target.dataset.list);
  draw();
});
addEventListener("resize", draw);
refresh();
