"use strict";
// Model output reaches the page through textContent alone.
const dialog = document.querySelector("dialog");
const chooser = dialog.querySelector("select");
const part = (id) => document.getElementById(id);
let evidence, topic, failures;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

const text = (content, className = "") => content && element("pre", className, content);
const folded = (title, content) => content && element("details", "", element("summary", "role", title), text(content));

function turnView(turn) {
  if (!turn) return element("div", "");
  if (turn.role === "system") return element("div", "turn", folded("system prompt", evidence.systems[turn.system]));
  const calls = turn.calls.map((call) =>
    element(
      "div",
      call.error ? "call failed" : "call",
      call.error && element("div", "error", `Failed call: ${call.error}`),
      text(call.call),
      text(call.program),
      text(call.result, "result"),
    ),
  );
  const role = element("div", "role", turn.role);
  const cut = turn.cut_off && element("div", "error", "Cut off at the token limit");
  const parts = [role, folded("reasoning", turn.reasoning), text(turn.text), ...calls, cut];
  if (turn.remarks) parts.push(element("div", turn.agrees ? "role" : "error", turn.remarks));
  if (turn.recorded) parts.push(turnView(turn.recorded));
  return element("div", `turn ${turn.role}`, ...parts);
}

async function unpack(packed) {
  const bytes = Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

async function show(index) {
  chooser.selectedIndex = index;
  part("previous").disabled = index === 0;
  part("next").disabled = index === topic.examples.length - 1;
  const { sides, differs } = await unpack(evidence.pairs[topic.examples[index].pair]);
  if (chooser.selectedIndex !== index) return;
  part("sides").replaceChildren(
    ...sides.map((side, at) => element("div", "", element("b", "", `${topic.names[at]}: ${side.outcome}`), ` (${side.facts})`)),
  );
  const rows = Array.from({ length: Math.max(...sides.map((side) => side.turns.length)) }, (_, at) =>
    element(
      "div",
      at === differs ? "pair differs" : "pair",
      at === differs && element("div", "flag", "First differing turn"),
      ...sides.map((side) => turnView(side.turns[at])),
    ),
  );
  part("turns").replaceChildren(...rows);
  failures = [...dialog.querySelectorAll(".failed")];
  part("failure").disabled = !failures.length;
  part("turns").scrollTop = 0;
  rows[differs]?.scrollIntoView({ block: "nearest" });
}

for (const button of document.querySelectorAll("[data-topic]")) {
  button.addEventListener("click", () => {
    evidence ??= JSON.parse(part("evidence").textContent);
    topic = evidence.topics[button.dataset.topic];
    part("topic").textContent = topic.title;
    const all = topic.examples.length === topic.total;
    part("count").textContent = all ? "" : `The report holds ${topic.examples.length} of these ${topic.total} tasks.`;
    chooser.replaceChildren(...topic.examples.map(({ task, change }) => new Option(`${task} (${change > 0 ? "+" : ""}${change})`)));
    dialog.showModal();
    show(0);
  });
}
chooser.addEventListener("change", () => show(chooser.selectedIndex));
part("previous").addEventListener("click", () => show(chooser.selectedIndex - 1));
part("next").addEventListener("click", () => show(chooser.selectedIndex + 1));
part("failure").addEventListener("click", () => {
  failures[0].scrollIntoView({ block: "center" });
  failures.push(failures.shift());
});
part("close").addEventListener("click", () => dialog.close());
