// What the local protocol and the HTTP API have in common.
import type { Readable } from "node:stream"

import { badInput } from "./errors.js"
import type { Approval, Denial, Schemas } from "./types.js"

export interface Request {
  op: Schemas["Operation"] | "putSecret" | "deleteSecret"
  params?: Schemas["Params"]
  body?: object
  options?: Schemas["Options"]
  /** A file's bytes. */
  content?: Uint8Array
}

export type Stream = "stdout" | "stderr"

export interface Listener {
  accepted?(id: string): void
  /** If it returns a promise, the command may be held up until that resolves. */
  output?(stream: Stream, data: Buffer): Promise<void> | undefined
  denial?(denial: Denial): void
  approval?(approval: Approval): void
  withdrawn?(id: string): void
}

/** A call in progress. Its methods do nothing once it has ended. */
export interface Call {
  result: Promise<unknown>
  cancel(): void
  signal(name: string): void
  answer(answer: Schemas["Answer"]): void
  /** Resolves when the command has taken the input. `null` ends it. */
  write(data: Uint8Array | null): Promise<void>
}

export interface Transport {
  start(request: Request, listener: Listener): Call
  close(): Promise<void>
}

export function deferred<T>() {
  let resolve!: (value: T) => void
  let reject!: (reason: unknown) => void
  const promise = new Promise<T>((yes, no) => {
    resolve = yes
    reject = no
  })
  promise.catch(() => {}) // nobody has to wait for it
  return { promise, resolve, reject }
}

export function encode(value: unknown): string {
  return JSON.stringify(value, (name, field: unknown) => {
    // JSON would have null, which would drop a limit without a word.
    if (typeof field === "number" && !Number.isFinite(field)) {
      throw badInput(`${name} is ${field}`, "give a finite number, or leave it out")
    }
    return field
  })
}

export function base64(data: Uint8Array): string {
  return Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString("base64")
}

export function bytesOf(output: Schemas["Output"]): Buffer {
  return output.base64 ? Buffer.from(output.base64, "base64") : Buffer.from(output.text)
}

/** Splits at line feeds alone. readline also splits at characters that JSON may hold. */
export function onLines(stream: Readable, handle: (line: string) => void): void {
  let partial = ""
  stream.setEncoding("utf8").on("data", (text: string) => {
    const lines = text.split("\n")
    lines[0] = partial + lines[0]
    partial = lines.pop()!
    for (const line of lines) handle(line)
  })
}
