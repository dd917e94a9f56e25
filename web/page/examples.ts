// The programs in `programs/` that the playground offers.

export interface Example {
  title: string;
  folder: string;
  /** What is linked, in order. */
  inputs: string[];
  /** What else is there to add. */
  spare?: string[];
  arguments?: string;
}

const crash = (title: string, name: string): Example => ({
  title: `Crash: ${title}`,
  folder: "crashes",
  inputs: [`${name}.o`],
});

export const EXAMPLES: Example[] = [
  { title: "Frames", folder: "frames", inputs: ["frames.o"] },
  { title: "Frames, optimised", folder: "frames", inputs: ["frames-O2.o"] },
  { title: "Address space", folder: "address-space", inputs: ["regions.o"] },
  { title: "Square: two objects", folder: "square", inputs: ["m.o", "sqr.o"] },
  { title: "Resolution", folder: "resolution", inputs: ["root.o"] },
  {
    title: "Archive quiz",
    folder: "archive-quiz",
    inputs: ["foo.o", "libex.a", "libbar.a"],
    spare: ["bar.o", "a.o", "b.o"],
  },
  { title: "Relocation", folder: "relocation", inputs: ["main.o", "a.o", "b.o"] },
  { title: "Soft modularity", folder: "soft-modularity", inputs: ["main.o", "faulty.o"], arguments: "stray" },
  crash("null pointer", "null"),
  crash("wild pointer", "wild"),
  crash("read-only data", "constant"),
  crash("stack overflow", "recursion"),
  crash("smashed return address", "smash"),
];

export function fetchFiles({ folder, inputs, spare = [] }: Example): Promise<File[]> {
  const objects = [...inputs, ...spare];
  const sources = objects.filter((name) => name.endsWith(".o")).map((name) => name.replace(/(-O2)?\.o$/, ".c"));
  const fetchFile = async (name: string) => new File([await (await fetch(`programs/${folder}/${name}`)).blob()], name);
  return Promise.all([...objects, ...sources].map(fetchFile));
}
