// The list of the link's inputs, and the table of what each did to O, D and U.

import type { Link, Member } from "./data";
import { button, element, find } from "./dom";

/** `change` gets a new order, and the label of the button that should then have the focus. */
export function showInputs(
  inputs: string[],
  linkable: string[],
  change: (inputs: string[], focus: string) => void,
): void {
  const items = inputs.map((name, index) => {
    const others = inputs.toSpliced(index, 1);
    const move = (text: string, way: string, to: number) => {
      const label = `Move ${name} ${way}`;
      return button(text, label, () => change(others.toSpliced(Math.max(to, 0), 0, name), label));
    };
    const remove = button("×", `Remove ${name}`, () => change(others, `Add ${name}`));
    return element("li", move("‹", "earlier", index - 1), element("code", name), move("›", "later", index + 1), remove);
  });
  find("#inputs").replaceChildren(...items);
  find("#spare").replaceChildren(
    ...linkable.map((name) => button(`+ ${name}`, `Add ${name}`, () => change([...inputs, name], `Add ${name}`))),
  );
}

const MOST_MEMBERS = 30;

function set(members: Member[]): HTMLElement {
  const shown = members
    .slice(-MOST_MEMBERS)
    .flatMap(({ name, is_new }) => [element(is_new ? "mark" : "span", name), " "]);
  return element(
    "td",
    members.length > MOST_MEMBERS && `(${members.length - MOST_MEMBERS} more) `,
    ...shown,
    members.length === 0 && "∅",
  );
}

export function showLink(link: Link | null): void {
  find("#resolution").hidden = link === null;
  const rows = (link?.rows ?? []).map((row) => {
    const taken = row.taken.length > 0 && row.taken.length < 4 && element("div.dim", `gives ${row.taken.join(", ")}`);
    const conflicts = row.conflicts.length > 0 && element("div.warning", `defines ${row.conflicts.join(", ")} again`);
    return element(
      "tr",
      element("th", row.input, taken, conflicts),
      set(row.objects),
      set(row.defined),
      set(row.undefined),
    );
  });
  find("#sets").replaceChildren(...rows);
  find("#story").textContent = link?.story ?? "";
  find("#link-errors").textContent = [...(link?.warnings ?? []), link?.failure].filter(Boolean).join("\n");
}
