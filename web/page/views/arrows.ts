// An arrow from each pointer to the smallest box that holds its target.

const SVG = "http://www.w3.org/2000/svg";
/** How far the widest curve reaches out of a column. The style sheet leaves that much room. */
const REACH = 44;

function path(outline: string, kind: string): SVGElement {
  const made = document.createElementNS(SVG, "path");
  made.setAttribute("d", outline);
  made.setAttribute("class", kind);
  return made;
}

export function drawArrows(board: HTMLElement): void {
  board.querySelector("svg")?.remove();
  const picture = document.createElementNS(SVG, "svg");
  picture.ariaHidden = "true";
  const origin = board.getBoundingClientRect();
  const boxes = [...board.querySelectorAll<HTMLElement>("[data-start]")]
    .map((box) => ({ box, start: Number(box.dataset.start), end: Number(box.dataset.end) }))
    .sort((a, b) => a.end - a.start - (b.end - b.start));

  for (const pointer of board.querySelectorAll<HTMLElement>("[data-target]")) {
    const address = Number(pointer.dataset.target);
    const target = boxes.find(({ start, end }) => start <= address && address < end)?.box;
    const isLinkage = pointer.classList.contains("saved_register");
    // A saved register's target matters only if it is another saved register, as along the chain of rbp.
    if (!target || (isLinkage && !target.classList.contains("saved_register"))) continue;
    const [from, to] = [pointer.getBoundingClientRect(), target.getBoundingClientRect()];
    const [x, y] = [from.right - origin.left - 6, from.top + from.height / 2 - origin.top];
    const isBeside = to.left > from.right;
    const [endX, endY] = [(isBeside ? to.left : to.right) - origin.left, to.top + to.height / 2 - origin.top];
    const tail = isBeside ? -8 : 8;
    const bend = isBeside ? (x + endX) / 2 : Math.max(x, endX) + Math.min(REACH, 22 + Math.abs(endY - y) / 12);
    const kind = isLinkage ? "linkage" : "variable";
    picture.append(
      path(`M${x} ${y}C${bend} ${y} ${bend} ${endY} ${endX + tail} ${endY}`, `shaft ${kind}`),
      path(`M${endX} ${endY}l${tail} -4v8zM${x - 3} ${y}a3 3 0 1 0 0 -0.1z`, `head ${kind}`),
    );
  }
  board.append(picture);
}
