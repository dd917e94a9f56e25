// What the Rust side sends. `inspect/src` documents each field.

export type Line = [tone: string, text: string][];

export interface Pointee {
  address: number;
  name: string;
}

/** Something that is drawn with a name and a value. */
export interface Valued {
  value: string | null;
  points_to: Pointee | null;
  changed?: boolean;
}

export interface Slot extends Valued {
  address: number;
  size: number;
  role: string;
  name: string;
  note: string | null;
}

export interface Variable extends Valued {
  declaration: string;
  address: number | null;
  register: string | null;
}

export interface Frame {
  number: number;
  function: string;
  file?: string;
  line?: number;
  inlined: boolean;
  tail_call: boolean;
  library: boolean;
  variables: Variable[];
  slots: Slot[];
  omitted_after?: string;
}

export interface Stack {
  rsp: number;
  rbp: number;
  frames: Frame[];
}

export interface Global extends Valued {
  declaration: string;
  address: number;
  size: number;
  object: string | null;
}

export interface Block {
  address: number;
  size: number;
  function: string;
  line?: number;
  through: string;
}

export interface Region {
  name: string;
  kind: string;
  start: number;
  end: number;
  permissions: string;
  file: string | null;
  library: boolean;
  symbols: Global[];
  blocks: Block[];
  omitted?: number;
}

export interface View {
  instructions: number;
  ending: string | null;
  function: string;
  source: { file: string; line: number } | null;
  breakpoint_lines: number[];
  code: { address: number; text: string; current: boolean }[];
  registers: { name: string; value: string; meaning: string; changed: boolean }[];
  stack: Stack;
  map: { regions: Region[] };
  output_length: number;
}

/** All that is shown of one moment. */
export interface Moment {
  view: View;
  source: string[] | null;
  output: string;
  answer: Line[];
}

export interface Member {
  name: string;
  is_new: boolean;
}

export interface Link {
  rows: {
    input: string;
    taken: string[];
    objects: Member[];
    defined: Member[];
    undefined: Member[];
    conflicts: string[];
  }[];
  story: string;
  warnings: string[];
  failure: string | null;
}
