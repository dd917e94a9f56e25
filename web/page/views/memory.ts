// The frames and the address space, as boxes with high addresses at the top.

import type { Frame, Region, Slot, Stack, Valued } from "../data";
import { type Child, element, fileName, hexadecimal, size } from "../dom";

/** Lets arrows end at a box. */
function covering(start: number, length: number, box: HTMLElement): HTMLElement {
  Object.assign(box.dataset, { start, end: start + Math.max(length, 1) });
  return box;
}

function cell(classes: string, place: string, name: string, held: Valued, ...rest: Child[]): HTMLElement {
  const { value, changed, points_to: target } = held;
  // Code is not drawn, so an address in it is better named than pointed at.
  const isReturn = classes.includes("return_address") && target;
  const box = element(
    `div.cell.${classes}`,
    element("span.place", place),
    element("span.name", name),
    element(changed ? "span.value.changed" : "span.value", isReturn ? `to ${target.name}` : value),
    ...rest,
  );
  if (target && !isReturn && !classes.includes("unnamed")) box.dataset.target = String(target.address);
  if (target) box.title = `${value} points to ${target.name}`;
  return box;
}

function slot(stack: Stack, drawn: Slot): HTMLElement {
  const { address, role, name, note } = drawn;
  const isFramePointer = address === stack.rbp && role === "saved_register";
  const box = cell(
    role,
    hexadecimal(address).slice(-4),
    drawn.value ? name : `${name}, ${size(drawn.size)}`,
    drawn,
    note?.endsWith("!") && element("span.warning", note),
    address === stack.rsp && element("span.register", "rsp"),
    isFramePointer && element("span.register", "rbp"),
  );
  box.title ||= [`0x${hexadecimal(address)}`, size(drawn.size), note].filter(Boolean).join(", ");
  return covering(address, drawn.size, box);
}

function frame(stack: Stack, drawn: Frame): HTMLElement {
  const onStack = new Set(stack.frames.flatMap((frame) => frame.slots.map((slot) => slot.address)));
  const elsewhere = drawn.variables.filter(({ address }) => address === null || !onStack.has(address));
  const remarks = [
    drawn.file && `${fileName(drawn.file)}:${drawn.line}`,
    drawn.inlined && "inlined",
    drawn.tail_call && "tail call",
  ];
  return element(
    "div.box.frame",
    element("h3", drawn.function, element("span.dim", ` ${remarks.filter(Boolean).join(", ")}`)),
    ...elsewhere.map((variable) => cell("elsewhere", variable.register ?? "", variable.declaration, variable)),
    ...drawn.slots.map((each) => slot(stack, each)).reverse(),
  );
}

export function frames(stack: Stack): HTMLElement[] {
  const isFolded = (frame?: Frame) => frame?.library && frame.number > 0;
  const boxes = stack.frames.flatMap((drawn, index) => {
    const omitted = drawn.omitted_after ? [element("div.gap", drawn.omitted_after)] : [];
    if (!isFolded(drawn)) return [frame(stack, drawn), ...omitted];
    return isFolded(stack.frames[index - 1])
      ? omitted
      : [element("div.box.folded", `library code: ${drawn.function}`), ...omitted];
  });
  return boxes.reverse();
}

function region(drawn: Region): HTMLElement {
  const symbols = drawn.symbols.map((symbol) => {
    const box = cell("local", hexadecimal(symbol.address).slice(-6), symbol.declaration, symbol);
    box.title ||= `${size(symbol.size)} from ${symbol.object ?? "the executable"}`;
    return covering(symbol.address, symbol.size, box);
  });
  const blocks = drawn.blocks.map((block) => {
    const value = `${block.through} in ${block.function}${block.line ? `, line ${block.line}` : ""}`;
    const box = cell("local", hexadecimal(block.address).slice(-6), size(block.size), { value, points_to: null });
    return covering(block.address, block.size, box);
  });
  const facts = ` ${drawn.permissions}, ${size(drawn.end - drawn.start)} at ${hexadecimal(drawn.start)}`;
  return element(
    `div.box.${drawn.kind}`,
    covering(drawn.start, drawn.end - drawn.start, element("h3", drawn.name, element("span.dim", facts))),
    ...[...symbols, ...blocks].reverse(),
    Boolean(drawn.omitted) && element("div.dim.more", `and ${drawn.omitted} more`),
  );
}

export function regions(all: Region[]): HTMLElement[] {
  const boxes = all.flatMap((drawn, index) => {
    const below = all[index - 1];
    const gap =
      below && below.end < drawn.start ? [element("div.gap", `${size(drawn.start - below.end)} not mapped`)] : [];
    if (!drawn.library) return [...gap, region(drawn)];
    if (below?.file === drawn.file) return [];
    const end = all.findLast((other) => other.file === drawn.file)?.end ?? drawn.end;
    return [...gap, covering(drawn.start, end - drawn.start, element("div.box.folded", fileName(drawn.file ?? "")))];
  });
  return boxes.reverse();
}
