"use strict";
// Model output reaches the page as text nodes alone.
const part = (id) => document.getElementById(id);
const evidence = JSON.parse(part("evidence").textContent);
const { entries, groups } = evidence;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function button(className, title, action) {
  const node = element("button", className, title);
  node.addEventListener("click", action);
  return node;
}

const text = (content, className = "") => content && element("pre", className, content);
const folded = (title, content) => content && element("details", "", element("summary", "role", title), text(content));
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

// Opens the folds around a node, scrolls to it and gives it the keyboard's focus.
function reveal(node, block) {
  for (let fold = node.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
  const target = node.matches("details") ? node.firstElementChild : node;
  if (target === node) node.tabIndex = -1;
  node.scrollIntoView({ block });
  target.focus({ preventScroll: true });
}

// ---- Two episodes side by side ----

const dialog = document.querySelector("dialog");
const chooser = part("chooser");
const ROLES = { user: "User", assistant: "Agent", recorded: "The recorded reply" };
// The entries that Previous and Next step through, and what they have in common.
let sequence, subject;

function callView(call) {
  const error = call.error && element("div", "error", `Failed call: ${call.error} (${evidence.channels[call.error]})`);
  const className = call.error ? "call failed" : "call";
  return element("div", className, error, text(call.call), text(call.program), text(call.result, "result"));
}

function turnView(turn) {
  if (!turn) return element("div", "");
  if (turn.role === "system") return element("div", "turn", folded("System prompt", evidence.systems[turn.system]));
  return element(
    "div",
    `turn ${turn.role}`,
    element("div", "role", ROLES[turn.role]),
    folded("Reasoning", turn.reasoning),
    text(turn.text, turn.text.includes("```") ? "" : "said"),
    ...turn.calls.map(callView),
    turn.cut_off && element("div", "error", "Cut off at the token limit"),
    turn.remarks && element("div", turn.agrees ? "role" : "error", turn.remarks),
    turn.recorded && turnView(turn.recorded),
  );
}

// A narrow screen shows one transcript at a time.
function showSide(side) {
  part("turns").dataset.shown = side;
  part("columns").querySelectorAll("button").forEach((tab, at) => tab.setAttribute("aria-pressed", at === side));
}

function goTo(node, side) {
  showSide(side);
  reveal(node, node.offsetHeight > part("episode").clientHeight * 0.8 ? "start" : "center");
}

function mismatchTable(mismatches) {
  const row = (tag, ...cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const rows = mismatches.map((each) => row("td", each.what, each.expected, each.actual));
  return element("table", "", row("th", "What", "Expected", "Actual"), ...rows);
}

// Describes one reason, and marks its place among the side's turns.
function reasonView(reason, turns, side) {
  let jump;
  if (reason.place) {
    const turn = turns[reason.place.turn];
    const place = turn.querySelectorAll(":scope > .call")[reason.place.call] ?? turn;
    place.classList.add("marked");
    place.prepend(element("div", "mark", reason.mark || reason.cause));
    jump = button("link", "Show in the transcript", () => goTo(place, side));
  }
  return element(
    "div",
    "why",
    element("p", "", element("b", "", `${reason.cause}: `), `${reason.text} `, jump),
    reason.mismatches.length && mismatchTable(reason.mismatches),
    ...reason.quotes.flatMap(([title, quote]) => [element("div", "role", title), text(quote)]),
  );
}

function sideView(episode, name, turns, side) {
  const failures = turns.flatMap((turn) => [...turn.querySelectorAll(":scope > .failed")]);
  const nextFailure = () => {
    goTo(failures[0], side);
    failures.push(failures.shift());
  };
  return element(
    "div",
    episode.solved ? "side solved" : "side",
    element("h3", "", `${name}: `, element("span", episode.solved ? "good" : "bad", episode.outcome)),
    element("p", "muted", `${episode.facts}. `, failures.length && button("link", "Go to a failed call", nextFailure)),
    ...episode.reasons.map((reason) => reasonView(reason, turns, side)),
  );
}

// Folds the turns between the user's request and the one before the first difference.
function withFold(rows, sides, differs) {
  const start = sides[1].turns.findIndex((turn) => turn.role === "user") + 1;
  const same = differs === null ? [] : rows.slice(start, Math.max(start, differs - 1));
  if (same.length < 3 || same.some((row) => row.querySelector(".marked"))) return rows;
  const summary = element("summary", "", `${counted(same.length, "turn")} before the runs differ`);
  return [...rows.slice(0, start), element("details", "earlier", summary, ...same), ...rows.slice(differs - 1)];
}

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function show(index) {
  if (!(index in sequence)) return;
  const entry = entries[sequence[index]];
  const { names, suite, replay } = groups[entry.group];
  chooser.selectedIndex = index;
  // A button that was disabled would lose the keyboard's focus.
  part("previous").setAttribute("aria-disabled", index === 0);
  part("next").setAttribute("aria-disabled", index === sequence.length - 1);
  const { sides, differs, withheld } = await unpack(evidence.pairs[entry.pair]);
  if (entries[sequence[chooser.selectedIndex]] !== entry) return;

  part("task-title").textContent = `${replay ? "Conversation" : "Task"} ${entry.task}`;
  part("task-context").textContent = [subject, suite, entry.kind && `kind ${entry.kind}`].filter(Boolean).join(" · ");
  const length = Math.max(...sides.map((side) => side.turns.length));
  const turns = sides.map((side) => Array.from({ length }, (_, at) => turnView(side.turns[at])));
  turns.forEach((own, side) => own.forEach((turn) => (turn.dataset.side = side)));
  const titles = [`${names[0]} (baseline)`, `${names[1]} (candidate)`];
  part("sides").replaceChildren(...sides.map((each, side) => sideView(each, titles[side], turns[side], side)));
  const heading = (title, side) => element("div", "", element("b", "", title), button("", names[side], () => showSide(side)));
  part("columns").replaceChildren(...titles.map(heading));
  const rows = turns[0].map((turn, at) => {
    const flag = at === differs && element("div", "flag", "The runs first differ here");
    return element("div", flag ? "pair differs" : "pair", flag, turn, turns[1][at]);
  });
  part("turns").replaceChildren(...withFold(rows, sides, differs));
  part("withheld").hidden = !withheld;
  showSide(entry.change === "better" ? 0 : 1);
  part("episode").scrollTop = 0;
}

function open(numbers, first, title = "", total = 0) {
  sequence = numbers.filter((number) => entries[number].pair !== null);
  subject = title;
  const label = ({ task, causes }, at) => `${at + 1} of ${sequence.length}: ${task}${causes.length ? ` (${causes[0]})` : ""}`;
  chooser.replaceChildren(...sequence.map((number, at) => new Option(label(entries[number], at))));
  part("count").textContent = total > sequence.length ? `The report holds ${sequence.length} of these ${total} tasks.` : "";
  for (const id of ["task-title", "sides", "columns", "turns"]) part(id).replaceChildren();
  // The dialog fills the window, so readers press Back to leave it. That must not leave the report.
  if (history.state !== "dialog") history.pushState("dialog", "");
  dialog.showModal();
  show(sequence.indexOf(first));
}

chooser.addEventListener("change", () => show(chooser.selectedIndex));
part("previous").addEventListener("click", () => show(chooser.selectedIndex - 1));
part("next").addEventListener("click", () => show(chooser.selectedIndex + 1));
part("close").addEventListener("click", () => dialog.close());
addEventListener("popstate", () => dialog.close());

// ---- The list of tasks ----

const PAGE = 12;
const CHANGES = { worse: "Got worse", better: "Got better", same: "Failed in both" };
// Each filter's values for an entry.
const FILTERS = {
  change: (entry) => [entry.change],
  candidate: (entry) => [groups[entry.group].names[1]],
  suite: (entry) => [groups[entry.group].suite],
  kind: (entry) => (entry.kind ? [entry.kind] : []),
  cause: (entry) => entry.causes,
};
const chosen = {};
let matching = [];

const matches = (except) =>
  evidence.listed.filter((number) =>
    Object.entries(chosen).every(([key, value]) => key === except || !value || FILTERS[key](entries[number]).includes(value)),
  );

function tally(numbers, key) {
  const counts = new Map();
  for (const value of numbers.flatMap((number) => FILTERS[key](entries[number]))) counts.set(value, (counts.get(value) ?? 0) + 1);
  return counts;
}

function rowView(number) {
  const entry = entries[number];
  const { names, suite } = groups[entry.group];
  const hasSuites = groups.some((group) => group.suite !== suite);
  const about = [entry.kind, hasSuites && suite, entry.pair === null && "no room for its transcripts"].filter(Boolean);
  const name = entry.pair === null ? entry.task : button("link", entry.task, () => open(matching, number));
  const tone = { worse: "bad", better: "good", same: "" }[entry.change];
  const cause = entry.change === "better" ? `The baseline's failure. ${entry.causes[0]}` : entry.causes[0];
  return element(
    "li",
    "",
    element("div", "", name, element("div", "muted", about.join(" · "))),
    element("div", "", `${names[1]}: `, element("b", tone, entry.results[1]), element("div", "muted", `${names[0]}: ${entry.results[0]}`)),
    element("div", "", entry.why && element("b", "", `${cause}: `), entry.why),
  );
}

function addRows(count) {
  const shown = part("rows").children.length;
  const added = matching.slice(shown, shown + count).map(rowView);
  part("rows").append(...added);
  part("more").hidden = shown + count >= matching.length;
  const listed = part("rows").children.length;
  part("matches").textContent = matching.length ? `Showing ${listed} of ${counted(matching.length, "task")}.` : "No task matches these filters.";
  return added;
}

// Each option counts the tasks that it would leave, given the other filters.
function applyFilters() {
  for (const select of document.querySelectorAll("[data-filter]")) {
    const key = select.dataset.filter;
    const others = matches(key);
    const counts = tally(others, key);
    if (chosen[key] && !counts.has(chosen[key])) counts.set(chosen[key], 0);
    const sorted = key === "change" ? [...counts] : [...counts].sort((a, b) => b[1] - a[1]);
    const options = sorted.map(([value, count]) => new Option(`${key === "change" ? CHANGES[value] : value} (${count})`, value));
    select.replaceChildren(new Option(`All (${others.length})`, ""), ...options);
    select.value = chosen[key] ?? "";
  }
  matching = matches();
  part("rows").replaceChildren();
  addRows(PAGE);
}

function resetFilters(candidate = "") {
  for (const key in FILTERS) chosen[key] = "";
  if (!part("filter-candidate").parentElement.hidden) chosen.candidate = candidate;
  if (tally(matches(), "change").has("worse") && !part("filter-change").parentElement.hidden) chosen.change = "worse";
  applyFilters();
}

if (evidence.listed.length) {
  for (const select of document.querySelectorAll("[data-filter]")) {
    select.parentElement.hidden = tally(evidence.listed, select.dataset.filter).size < 2;
    select.addEventListener("change", () => {
      chosen[select.dataset.filter] = select.value;
      applyFilters();
    });
  }
  part("more").addEventListener("click", () => addRows(4 * PAGE)[0].querySelector("button")?.focus());
  resetFilters();
}

// ---- Links ----

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#'], [data-topic], [data-entry]");
  if (!link) return;
  const { topic, entry, candidate } = link.dataset;
  if (topic) {
    const found = evidence.topics[topic];
    open(found.entries, found.entries[0], `Tasks that differ in: ${found.title}`, found.total);
  } else if (entry) {
    const isAlike = (number) => entries[number].group === entries[entry].group && entries[number].change === "worse";
    open(evidence.listed.filter(isAlike), Number(entry), "Tasks that got worse");
  } else {
    // MLflow shows the report in a sandboxed frame, which may refuse to navigate to an anchor.
    event.preventDefault();
    if (candidate) resetFilters(candidate);
    reveal(part(link.getAttribute("href").slice(1)), "start");
  }
});
