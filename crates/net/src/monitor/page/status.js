// Draws /status.json. The collector works out the state, and this only shows it.

const REFRESH_MILLISECONDS = 2000;
const TIMEOUT_MILLISECONDS = 5000;
const ROWS_AT_FIRST = 12;
const ACKS = { yes: "Yes", partly: "For some tags", no: "No", unavailable: "Not in this protocol" };
/** What is drawn only when a file is created, with the words that stand for it until then. */
const UNDRAWN = { "%{index}": "number", "%{uuid}": "uuid", "${chunk_id}": "id" };

/** The lists that are shown whole. @type {Set<string>} */
const expanded = new Set();
/** The last report. @type {object | undefined} */
let latest;
/** When it came, by this browser's clock. @type {Date | undefined} */
let answeredAt;
/** Why there has been no report since. @type {string | undefined} */
let silence;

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

/** @type {(time: number, now: number) => string} */
const until = (time, now) => (time - now >= 1 ? `in ${duration(time - now)}` : "now");

/** Sets the settings and commands in backticks apart. @type {(text: string) => any[]} */
const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? html("code", part) : part));

/** @type {(text: string) => HTMLElement} */
const pathOf = (text) =>
  html("code.path", text.split(/(%\{index\}|%\{uuid\}|\$\{chunk_id\})/).map((part, index) => (index % 2 ? html("var", UNDRAWN[part]) : part)));

/** @type {(columns: string[], rows: HTMLElement[]) => HTMLElement} */
function table(columns, rows) {
  const head = html("tr", columns.map((column) => html("th", column)));
  return html("div.table", html("table", html("thead", head), html("tbody", rows)));
}

/** @type {(name: string, key: string, ...cells: any[]) => HTMLElement} */
const row = (name, key, ...cells) => keyed(key, html(name, cells.map((cell) => html("td", cell))));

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
    svg("text", { x: left, y: height - 3 }, silence ? `${duration(span)} earlier` : `${duration(span)} ago`),
    svg("text", { x: width, y: height - 3, "text-anchor": "end" }, silence ? "last answer" : "now"),
  ];
  const lines = Object.entries(series).filter(([, line]) => line.length).map(([name, line]) => {
    const path = line.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
    const area = `${x(line[0][0])},${bottom} ${path} ${x(now)},${bottom}`;
    return svg("g", { class: name }, svg("polygon", { points: area }), svg("polyline", { points: path }));
  });
  fill(id, svg("svg", {}, ...grid, ...times, ...lines));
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
const count = (number, what) => keyed(what, html("span", html("b", whole(number)), ` ${what}`));
/** @type {(number: number, what: string) => HTMLElement | false} */
const countIfAny = (number, what) => number > 0 && count(number, what);
/** @type {(number: number, what: string) => HTMLElement | false} */
const alarmIfAny = (number, what) => number > 0 && html("span.alarming", count(number, what));

/** @type {(buffer: object) => HTMLElement} */
function usage(buffer) {
  const used = `${Math.min((100 * buffer.waiting_bytes) / Math.max(buffer.limit_bytes, 1), 100)}%`;
  const text = `Buffer ${size(buffer.waiting_bytes)} of ${size(buffer.limit_bytes)}, ${size(buffer.disk_bytes)} on disk`;
  return keyed("usage", html("span.usage", text, svg("svg", { class: "bar" }, svg("rect", { width: used, height: "100%" }))));
}

/** An outage is told once, at the top. @type {(file: object, now: number) => HTMLElement} */
function fileRow({ path, events, bytes, next_flush, failure }, now) {
  const hasOwnFault = failure && !failure.is_outage;
  const why = hasOwnFault && [
    html("p.reason", prose(failure.reason)),
    html("p", `Failing for ${duration(now - failure.since)}, attempt ${failure.attempts}`),
  ];
  const next = failure?.is_outage ? "after the outage" : until(next_flush, now);
  return row(hasOwnFault ? "tr.failing" : "tr", path, [pathOf(path), why], whole(events), size(bytes), next);
}

/** @type {(file: object, now: number) => HTMLElement} */
function openRow({ path, hidden_path, events, bytes, finish }, now) {
  const name = having({ title: `Until then: ${hidden_path}` }, pathOf(path));
  return row("tr.open", path, name, whole(events), size(bytes), finish === null ? "when full" : until(finish, now));
}

/**
 * A table of the first `items`, which are those that the collector lists out of `total`.
 * @type {(key: string, columns: string[], items: object[], toRow: Function, total: number, noun: string) => HTMLElement | false}
 */
function list(key, columns, items, toRow, total, noun) {
  const isExpanded = expanded.has(key);
  const shown = isExpanded ? items : items.slice(0, ROWS_AT_FIRST);
  const all = Math.max(total, items.length);
  const attributes = { "data-list": key, "aria-expanded": isExpanded };
  const button = items.length > ROWS_AT_FIRST && having(attributes, html("button", isExpanded ? "Show fewer" : "Show more"));
  const more = (button || all > shown.length) && html("p.more", `${whole(shown.length)} of ${whole(all)} ${plural(all, noun)}`, button);
  return shown.length > 0 && keyed(key, html("div", table(columns, shown.map(toRow)), more));
}

/** @type {(id: string, buffer: object, now: number) => any[]} */
const files = (id, buffer, now) => [
  list(`waiting ${id}`, ["File", "Events", "Size", "Next write"], buffer.files, (file) => fileRow(file, now), buffer.waiting_files, "waiting file"),
  list(`open ${id}`, ["Waiting to be finished", "Events", "Size", "Finished"], buffer.open_files, (file) => openRow(file, now), buffer.open_file_count, "open file"),
];

/** @type {(key: string, ...children: any[]) => HTMLElement} */
const card = (key, ...children) => keyed(key, html("section", children));

/** @type {(output: object, now: number) => HTMLElement} */
function outputCard({ id, type, events, namenodes, active_namenode, buffer, table }, now) {
  const chip = (address) => (address === active_namenode ? html("span.active", `${address} active`) : html("span", address));
  return card(
    id,
    html("h2", id, html("span.quiet", `${type} output`), html("span.namenodes", ...namenodes.map(chip))),
    html(
      "p.counts",
      countIfAny(events.recovered, "recovered"),
      count(events.received, "received"),
      count(events.written, "written"),
      buffer && count(buffer.waiting_events, "waiting"),
      countIfAny(buffer?.open_file_count, plural(buffer?.open_file_count, "open file")),
      table && count(table.pending_partitions, `${plural(table.pending_partitions, "partition")} pending for ${table.name}`),
      countIfAny(events.resent, "re-sent, stored once"),
      alarmIfAny(events.refused, "refused"),
      alarmIfAny(events.diverted, "given to the secondary"),
      alarmIfAny(events.set_aside, "set aside"),
      alarmIfAny(events.dropped, "dropped"),
      buffer && usage(buffer),
    ),
    buffer && files(id, buffer, now),
  );
}

/** @type {(file: object) => HTMLElement} */
function tailedRow({ path, offset, lag_bytes, rotated_files, error }) {
  const rotated = rotated_files > 0 && html("span.quiet", ` and ${whole(rotated_files)} rotated ${plural(rotated_files, "file")}`);
  return row(error ? "tr.failing" : "tr", path, [html("code", path), rotated, error && html("p.reason", error)], whole(offset), error ? "unknown" : size(lag_bytes));
}

/** @type {(gap: object, now: number) => HTMLElement} */
const gapRow = ({ time, path, bytes, cause }, now) =>
  row("tr.failing.gap", `${time} ${path}`, [html("code", path), html("p.reason", cause)], `${duration(now - time)} ago`, bytes > 0 ? `at least ${size(bytes)}` : "unknown");

/** @type {(input: object, now: number) => HTMLElement} */
function tailCard({ id, tail }, now) {
  return card(
    id,
    html("h2", id, html("span.quiet", "tail input")),
    html(
      "p.counts",
      count(tail.followed_files, plural(tail.followed_files, "file")),
      html("span", html("b", size(tail.lag_bytes)), " lag"),
      countIfAny(tail.rotations, plural(tail.rotations, "rotation")),
      alarmIfAny(tail.unreadable_files, "unreadable"),
      alarmIfAny(tail.gap_count, plural(tail.gap_count, "gap")),
    ),
    list(`files ${id}`, ["File", "Offset", "Lag"], tail.files, tailedRow, tail.followed_files, "file"),
    list(`gaps ${id}`, ["Gap in", "Found", "Lost"], tail.gaps, (gap) => gapRow(gap, now), tail.gap_count, "gap"),
  );
}

/** @type {(topic: object) => HTMLElement} */
const topicRow = ({ name, partitions, assigned, lag }) => row("tr", name, [html("code", name)], `${whole(assigned)} of ${whole(partitions)}`, whole(lag));

/** @type {(input: object) => HTMLElement} */
function kafkaCard({ id, kafka }) {
  const topics = [...kafka.topics].sort((a, b) => b.lag - a.lag);
  const lag = topics.reduce((sum, topic) => sum + topic.lag, 0);
  return card(
    id,
    html("h2", id, html("span.quiet", kafka.group === null ? "Kafka input" : `Kafka group ${kafka.group}`)),
    html(
      "p.counts",
      count(lag, `${plural(lag, "message")} behind`),
      html("span", kafka.at_least_once ? "at least once" : "exactly once"),
      kafka.is_waiting_for_room && html("span", "paused until an output has room"),
      alarmIfAny(kafka.missed_messages, "missed"),
    ),
    list(`topics ${id}`, ["Topic", "Partitions read here", "Lag"], topics, topicRow, topics.length, "topic"),
  );
}

/** @type {(sender: object, now: number) => HTMLElement} */
function senderRow({ address, tags, has_more_tags, acks, tags_without_acks, rate, last_seen, is_silent }, now) {
  const isMarked = (name) => acks === "partly" && tags_without_acks.includes(name);
  const tag = (name) => keyed(name, html("code.tag", name, isMarked(name) && html("span.without-acks", " no acks")));
  const who = [html("b.address", address), tags.map(tag), has_more_tags && html("span.quiet", "and others")];
  const seen = is_silent ? html("b", `Silent for ${duration(now - last_seen)}`) : `${duration(now - last_seen)} ago`;
  return row(is_silent ? "tr.failing.silent" : "tr", address, who, html(`span.acks.${acks}`, ACKS[acks]), short(rate), seen);
}

/** @type {(input: object, report: object) => HTMLElement} */
function sendersCard({ id, senders, has_more_senders }, { notices, time }) {
  return card(
    id,
    html("h2", "Senders", html("span.quiet", `of the source ${id}`)),
    html(
      "p.counts",
      count(senders.length, has_more_senders ? "seen last, of more" : plural(senders.length, "sender")),
      alarmIfAny(senders.filter((sender) => sender.is_silent).length, "silent"),
    ),
    notices.filter((notice) => isAboutAcks(notice) && notice.plugin === id).map(noticeBox),
    list(`senders ${id}`, ["Address and tags", "Asks for acks", "Events/s", "Last seen"], senders, (sender) => senderRow(sender, time), senders.length, "sender"),
  );
}

/** @type {(report: object) => HTMLElement} */
function inputsCard({ inputs, unmatched, filtered, errors }) {
  const rows = inputs.map((input) =>
    row("tr", input.id, input.id, whole(input.connections), whole(input.events), size(input.bytes), whole(input.refused_frames), whole(input.invalid_entries)),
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

/** That advice stands with the senders, and all other notices at the top. @type {(notice: object) => boolean} */
const isAboutAcks = (notice) => notice.kind === "no_acks";

/** @type {(notice: object) => HTMLElement} */
function noticeBox({ kind, plugin, severity, title, text, next_step }) {
  const box = html("div.notice", html("p", html("b", title), html("span", prose(text))), next_step && html("p.next-step", prose(next_step)));
  return having({ "data-kind": kind, "data-severity": severity }, keyed(`${kind} ${plugin}`, box));
}

/** @type {() => object} */
function silenceNotice() {
  const last = answeredAt && `${duration((Date.now() - answeredAt) / 1000)} ago, at ${answeredAt.toLocaleTimeString()}`;
  const text = last ? `The collector last answered ${last}. What follows is from then.` : "The collector has not answered yet.";
  return { kind: "no_answer", severity: "critical", title: "No answer", text, next_step: `${silence}. This page goes on asking.` };
}

function drawState() {
  const notices = [...(silence ? [silenceNotice()] : []), ...(latest?.notices ?? [])];
  const headline = silence ? notices[0].title : latest.headline;
  document.body.classList.toggle("stale", Boolean(silence));
  document.getElementById("state").dataset.severity = !silence && latest.state === "ok" ? "ok" : notices[0].severity;
  document.title = [headline, latest?.host, "logchute"].filter(Boolean).join(" · ");
  fill("state", headline);
  fill("notices", notices.filter((notice) => !isAboutAcks(notice)).map(noticeBox));
}

function draw() {
  if (!latest) return;
  const { history, time, inputs, outputs } = latest;
  const line = (field) => history.map((sample) => [sample.time, sample[field]]);
  fill("host", latest.host);
  fill("about", `${latest.version} · up ${duration(time - latest.started)}`);
  fill("figures", figures(latest));
  chart("rates", { received: line("received_rate"), written: line("written_rate") }, time, 1000, short);
  chart("backlog", { waiting: line("waiting_bytes") }, time, 1024, size);
  fill("outputs", outputs.map((output) => outputCard(output, time)));
  fill("senders", inputs.filter((input) => input.senders.length).map((input) => sendersCard(input, latest)));
  fill("tails", inputs.filter((input) => input.tail).map((input) => tailCard(input, time)));
  fill("topics", inputs.filter((input) => input.kafka).map(kafkaCard));
  fill("inputs", inputsCard(latest));
}

async function refresh() {
  try {
    const response = await fetch("status.json", { signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS) });
    if (!response.ok) throw new Error(`HTTP ${response.status}`);
    [latest, answeredAt, silence] = [await response.json(), new Date(), undefined];
  } catch (error) {
    silence = error.name === "TimeoutError" ? "The request timed out" : `The request failed (${error.message})`;
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
  drawState();
  draw();
}

addEventListener("click", ({ target }) => {
  const key = target.dataset.list;
  if (!key) return;
  if (!expanded.delete(key)) expanded.add(key);
  draw();
  if (!expanded.has(key)) target.scrollIntoView({ block: "nearest" });
});
addEventListener("resize", draw);
refresh();
