// Builds elements. Strings only ever become text nodes.

export type Child = Node | string | false | null | undefined;

/** `name` is a tag, and then any classes after dots. */
export function element(name: string, ...children: Child[]): HTMLElement {
  const [tag = "div", ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes.filter(Boolean));
  made.append(...children.filter((child): child is Node | string => Boolean(child)));
  return made;
}

export function button(text: string, label: string, action: () => void): HTMLButtonElement {
  const made = Object.assign(document.createElement("button"), { type: "button", textContent: text, title: label });
  made.ariaLabel = label;
  made.addEventListener("click", action);
  return made;
}

export function find<T extends HTMLElement = HTMLElement>(selector: string): T {
  const found = document.querySelector<T>(selector);
  if (!found) throw new Error(`the page has no ${selector}`);
  return found;
}

export const hexadecimal = (address: number): string => address.toString(16);
export const grouped = (count: number): string => count.toLocaleString("en");
export const fileName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

export function size(bytes: number): string {
  const power = bytes < 4096 ? 0 : Math.floor(Math.log2(bytes) / 10);
  return `${grouped(Number((bytes / 1024 ** power).toFixed(1)))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}
