// The source, the instructions, the registers and the debugger's own text.

import type { Line, Moment, View } from "../data";
import { button, element, fileName, hexadecimal } from "../dom";

/** A very long file is shown only around the current line. */
const REACH = 400;

export function source({ view, source }: Moment, toggleBreakpoint?: (line: number) => void): HTMLElement[] {
  const current = view.source;
  if (!current) return [element("p.dim", `${view.function} has no line numbers.`)];
  if (!source) return [element("p.dim", `The file ${fileName(current.file)} is not here.`)];
  const first = Math.max(current.line - REACH, 1);
  return source.slice(first - 1, current.line + REACH).map((text, index) => {
    const line = first + index;
    const margin = toggleBreakpoint
      ? button(String(line), `Breakpoint on line ${line}`, () => toggleBreakpoint(line))
      : element("span", String(line));
    // The command `break` does the same from the keyboard, without a stop for each line.
    margin.tabIndex = -1;
    margin.classList.add("margin");
    margin.classList.toggle("breakpoint", view.breakpoint_lines.includes(line));
    return element(line === current.line ? "div.row.current" : "div.row", margin, text);
  });
}

export function code(view: View): HTMLElement[] {
  return view.code.map(({ address, text, current }) =>
    element(current ? "div.row.current" : "div.row", element("span.margin", hexadecimal(address)), text),
  );
}

export function registers(view: View): HTMLElement[] {
  return view.registers.map(({ name, value, meaning, changed }) =>
    element(
      name.startsWith("xmm") ? "div.row.wide" : "div.row",
      element("span.margin", name),
      element(changed ? "span.changed" : "span", value),
      element("span.dim", ` ${meaning}`),
    ),
  );
}

export function lines(all: Line[]): HTMLElement[] {
  return all.map((line) => element("div", ...line.map(([tone, text]) => element(`span.${tone}`, text))));
}
