// The playground: choosing files, linking them, and running the result.

import { Board, bindKeys } from "./board";
import { ask, stop } from "./client";
import type { Link, Moment } from "./data";
import { button, find } from "./dom";
import { EXAMPLES, type Example, fetchFiles } from "./examples";
import { showInputs, showLink } from "./linking";

const field = (id: string) => find<HTMLInputElement>(`#${id}`);
const board = new Board((line) => act(() => toggleBreakpoint(line)));
let linkable: string[] = [];
/** Objects and archives, or one executable. */
let inputs: string[] = [];
let moment: Moment | undefined;
let pending = Promise.resolve();
let waiting = 0;

/** Does one thing after whatever is under way, and shows any error. */
function act(work: () => Promise<void>): void {
  const setWaiting = (count: number) => {
    waiting = count;
    find("main").ariaBusy = String(waiting > 0);
  };
  setWaiting(waiting + 1);
  pending = pending
    .then(() => (find("#error").textContent = ""))
    .then(work)
    .catch((error: Error) => void (find("#error").textContent = error.message))
    .finally(() => setWaiting(waiting - 1));
}

async function run(request: object, isQuiet: boolean): Promise<void> {
  const reply = await ask<Moment & { digest: string }>({ request });
  // The board already says where the program is, and how it ended.
  const remarks = reply.view.ending ? reply.answer.slice(1) : reply.answer.filter((line) => line.length === 1);
  moment = { ...reply, answer: isQuiet ? remarks : reply.answer };
  find("#running").hidden = false;
  board.show(moment);
  find("#digest").textContent = reply.view.ending ? `The run's digest is ${reply.digest}.` : "";
}

const command = (line: string, isQuiet = true) => run({ kind: "command", line }, isQuiet);
const toggleBreakpoint = (line: number) =>
  command(`${moment?.view.breakpoint_lines.includes(line) ? "clear" : "break"} ${line}`);

async function start(): Promise<void> {
  find("#running").hidden = true;
  const isProgram = inputs.some((name) => !linkable.includes(name));
  const link = isProgram ? null : await ask<Link>({ request: { kind: "link", inputs } });
  showLink(link);
  if (link?.failure) return;
  const [words, stdin, entropy] = ["arguments", "stdin", "entropy"].map((id) => field(id).value);
  const seed = Math.trunc(Math.abs(field("seed").valueAsNumber)) || 0;
  await run({ kind: "start", inputs, arguments: words, stdin, entropy, seed, intel: field("intel").checked }, true);
}

function choose(chosen: string[], focus?: string): void {
  inputs = chosen;
  showInputs(inputs, linkable, (order, label) => {
    choose(order, label);
    act(start);
  });
  [...document.querySelectorAll("button")].find((each) => each.ariaLabel === focus)?.focus();
}

/** Files that can be linked or run take the place of an example. Others, such as sources, join what is there. */
async function addFiles(files: File[], example?: Example): Promise<void> {
  const hasCode = await Promise.all(files.map(async (file) => /^(.ELF|!<ar)/s.test(await file.slice(0, 4).text())));
  if (example || (hasCode.includes(true) && field("example").value !== "")) {
    await ask({ request: { kind: "clear" } });
    [linkable, inputs, field("arguments").value] = [[], [], example?.arguments ?? ""];
    field("example").value = example?.title ?? "";
  }
  for (const file of files) {
    const { kind } = await ask<{ kind: string }>({ file });
    if (kind === "executable") inputs = [file.name];
    if (kind === "linkable") {
      linkable = [...new Set([...linkable, file.name])];
      inputs = [...new Set([...inputs.filter((name) => linkable.includes(name)), file.name])];
    }
  }
  choose(example?.inputs ?? inputs);
  await start();
}

function openExample(): void {
  const example = EXAMPLES.find(({ title }) => title === field("example").value);
  if (example) act(async () => addFiles(await fetchFiles(example), example));
}

function buildToolbar(): void {
  const byInstruction = (name: string) =>
    field("by-instruction").checked && /(step|next)$/.test(name) ? `${name}i` : name;
  const control = (text: string, label: string, name: string) =>
    button(text, label, () => act(() => command(byInstruction(name))));
  const buttons = {
    r: control("Restart", "Go back to the start of main", "start"),
    C: control("◀◀", "Run backwards", "reverse-continue"),
    N: control("◀ Next", "Step back over calls", "reverse-next"),
    ArrowLeft: control("◀ Step", "Step back", "reverse-step"),
    ArrowRight: control("Step ▶", "Step forwards", "step"),
    n: control("Next ▶", "Step over calls", "next"),
    f: control("Finish", "Run until this function returns", "finish"),
    c: control("Run ▶▶", "Run to a breakpoint or the end", "continue"),
    Escape: button("Stop", "Stop the program", stop),
  };
  buttons.Escape.classList.add("stop");
  bindKeys(buttons);
  find("#controls").prepend(...Object.values(buttons));
}

function onSubmit(form: string, work: () => Promise<void>): void {
  find(form).addEventListener("submit", (event) => {
    event.preventDefault();
    act(work);
  });
}

find("#example").prepend(...EXAMPLES.map(({ title }) => new Option(title)));
field("example").value = EXAMPLES[0]?.title ?? "";
find("#example").addEventListener("change", openExample);
find("#files").addEventListener("change", () => {
  const files = [...(field("files").files ?? [])];
  field("files").value = "";
  act(() => addFiles(files));
});
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const files = [...(event.dataTransfer?.files ?? [])];
  act(() => addFiles(files));
});
onSubmit("#launch", start);
onSubmit("#console", () => command(field("command").value, false));
find("#board").append(board.root);
buildToolbar();
openExample();
