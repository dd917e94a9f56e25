// The page's end of the conversation with the worker: one request at a time.

import type { Message } from "./worker";

const worker = new Worker("worker.js");
let queue: Promise<unknown> = Promise.resolve();
let goAhead = "";

export function ask<T>(content: { file: File } | { request: object }): Promise<T> {
  const send = () =>
    new Promise<T>((resolve, reject) => {
      worker.onmessage = ({ data }: MessageEvent<T & { error?: string }>) => {
        stop();
        if (data.error) reject(new Error(data.error));
        else resolve(data);
      };
      goAhead = URL.createObjectURL(new Blob());
      worker.postMessage({ ...content, goAhead } satisfies Message);
    });
  const reply = queue.then(send, send);
  queue = reply;
  return reply;
}

/** Interrupts the request that is under way. */
export function stop(): void {
  URL.revokeObjectURL(goAhead);
}
