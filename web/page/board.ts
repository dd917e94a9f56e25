// The panels that show one moment, for the playground and for traces alike.

import type { Moment } from "./data";
import { element, fileName, grouped } from "./dom";
import { drawArrows } from "./views/arrows";
import * as listings from "./views/listings";
import { frames, regions } from "./views/memory";

function panel(title: string, classes: string): { outer: HTMLElement; content: HTMLElement } {
  const content = element(`div.content.${classes}`);
  // So that it can be scrolled from the keyboard.
  Object.assign(content, { tabIndex: 0, role: "group", ariaLabel: title });
  return { outer: element("section.panel", element("h2", title), content), content };
}

function fill({ content }: { content: HTMLElement }, rows: (Node | string)[]): void {
  content.replaceChildren(...rows);
  const current = content.querySelector<HTMLElement>(".current");
  const isVisible = (row: HTMLElement) =>
    row.offsetTop >= content.scrollTop && row.offsetTop + row.offsetHeight <= content.scrollTop + content.clientHeight;
  if (current && !isVisible(current)) content.scrollTop = current.offsetTop - content.clientHeight / 2;
}

export class Board {
  readonly status = Object.assign(element("p.status"), { role: "status" });
  private readonly answer = element("div.answer.listing");
  private readonly source = panel("Source", "source.listing");
  private readonly code = panel("Instructions", "code.listing");
  private readonly registers = panel("Registers", "registers.listing");
  private readonly output = panel("Output", "output.listing");
  private readonly frames = panel("Frames", "frames");
  private readonly regions = panel("Address space", "regions");
  private readonly memory = element("div.memory", this.frames.outer, this.regions.outer);
  readonly root = element(
    "div",
    this.status,
    this.answer,
    element(
      "div.board",
      element("div.listings", this.source.outer, this.output.outer, this.code.outer, this.registers.outer),
      this.memory,
    ),
  );

  constructor(private readonly toggleBreakpoint?: (line: number) => void) {
    new ResizeObserver(() => drawArrows(this.memory)).observe(this.memory);
  }

  show(moment: Moment): void {
    const { view } = moment;
    const line = view.source ? ` at ${fileName(view.source.file)}:${view.source.line}` : "";
    this.status.textContent = `${view.ending ?? `In ${view.function}${line}.`} ${grouped(view.instructions)} instructions have run.`;
    this.answer.replaceChildren(...listings.lines(moment.answer));
    fill(this.source, listings.source(moment, this.toggleBreakpoint));
    fill(this.code, listings.code(view));
    fill(this.registers, listings.registers(view));
    fill(this.output, [moment.output]);
    this.output.content.scrollTop = this.output.content.scrollHeight;
    fill(this.frames, frames(view.stack));
    fill(this.regions, regions(view.map.regions));
    drawArrows(this.memory);
  }
}

/** Makes single keys press buttons, except while the user is typing. */
export function bindKeys(buttons: Record<string, HTMLButtonElement>): void {
  for (const [key, button] of Object.entries(buttons)) {
    button.title += ` (${key.replace("Arrow", "")})`;
    button.ariaKeyShortcuts = key;
  }
  document.addEventListener("keydown", (event) => {
    const button = buttons[event.key];
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (button && !isTyping && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      button.click();
    }
  });
}
