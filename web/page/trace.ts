// The script in a page that `mini64 trace` writes.

import { Board, bindKeys } from "./board";
import type { Moment } from "./data";
import { button, element, find } from "./dom";

interface Trace {
  /** Arrays and objects here hold the numbers of other rows. */
  table: unknown[];
  steps: number[];
  sources: Record<string, string[] | null>;
  output: number[];
  notice: string | null;
}

const trace = JSON.parse(find("#data").textContent) as Trace;
const output = Uint8Array.from(trace.output);

function expand(number: number): unknown {
  const row = trace.table[number];
  if (Array.isArray(row)) return row.map(expand);
  if (typeof row !== "object" || row === null) return row;
  return Object.fromEntries(
    Object.entries(row as Record<string, number>).map(([name, field]) => [name, expand(field)]),
  );
}

const board = new Board();
const last = trace.steps.length - 1;
const slider = Object.assign(document.createElement("input"), {
  type: "range",
  max: last,
  value: 0,
  ariaLabel: "Step",
});
const counter = element("span.counter");

function show(step: number): void {
  slider.valueAsNumber = step;
  counter.textContent = `Step ${slider.valueAsNumber + 1} of ${last + 1}`;
  const { view, answer } = expand(trace.steps[slider.valueAsNumber] ?? 0) as Moment;
  const printed = new TextDecoder().decode(output.subarray(0, view.output_length));
  board.show({
    view,
    answer: answer.slice(1),
    output: printed,
    source: trace.sources[view.source?.file ?? ""] ?? null,
  });
}

const buttons = {
  Home: button("First", "Go to the first step", () => show(0)),
  ArrowLeft: button("◀ Back", "Step back", () => show(slider.valueAsNumber - 1)),
  ArrowRight: button("Step ▶", "Step forwards", () => show(slider.valueAsNumber + 1)),
  End: button("Last", "Go to the last step", () => show(last)),
};
bindKeys(buttons);
slider.addEventListener("input", () => show(slider.valueAsNumber));
const notice = trace.notice && element("p.warning", `Not the whole run: ${trace.notice}.`);
find("main").append(
  element("div", notice, element("div.toolbar", ...Object.values(buttons), slider, counter), board.root),
);
show(0);
