// Runs mini64 off the page's thread, so that the page stays alive while a guest loops.

export type Message = ({ file: File } | { request: object }) & { goAhead: string };

interface Exports {
  memory: WebAssembly.Memory;
  inbox(length: number): number;
  add_file(nameLength: number, modifiedSeconds: number): void;
  answer(): void;
}

const POLL_MILLISECONDS = 200;
let goAhead = "";
let lastPoll = 0;

/** A busy worker gets no messages, and shared memory needs a server's headers. So the page revokes a blob's URL. */
function shouldStop(): boolean {
  if (performance.now() - lastPoll < POLL_MILLISECONDS) return false;
  try {
    const request = new XMLHttpRequest();
    request.open("GET", goAhead, false);
    request.send();
    lastPoll = performance.now();
    return false;
  } catch {
    return true;
  }
}

async function load(): Promise<Exports> {
  const page = {
    should_stop: shouldStop,
    random_word: () => crypto.getRandomValues(new Uint32Array(1))[0],
    reply: (start: number, length: number) =>
      postMessage(JSON.parse(new TextDecoder().decode(new Uint8Array(exports.memory.buffer, start >>> 0, length)))),
  };
  const { instance } = await WebAssembly.instantiate(await (await fetch("mini64.wasm")).arrayBuffer(), { page });
  const exports = instance.exports as unknown as Exports;
  return exports;
}

let loading = load();

async function handle(message: Message): Promise<void> {
  const mini64 = await loading;
  const text = new TextEncoder().encode("file" in message ? message.file.name : JSON.stringify(message.request));
  const contents = new Uint8Array("file" in message ? await message.file.arrayBuffer() : []);
  const start = mini64.inbox(text.length + contents.length) >>> 0;
  new Uint8Array(mini64.memory.buffer).set(text, start);
  new Uint8Array(mini64.memory.buffer).set(contents, start + text.length);
  [goAhead, lastPoll] = [message.goAhead, performance.now()];
  if ("file" in message) mini64.add_file(text.length, message.file.lastModified / 1000);
  else mini64.answer();
}

addEventListener("message", (event: MessageEvent<Message>) => {
  handle(event.data).catch((error: unknown) => {
    // After a trap, such as for want of memory, the module is of no more use.
    loading = load();
    postMessage({ error: `mini64 failed (${String(error)}); choose the files again` });
  });
});
