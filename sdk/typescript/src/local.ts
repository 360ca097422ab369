// The local protocol: lines of JSON to and from a child, `cordon rpc`.
import { spawn, type ChildProcessWithoutNullStreams } from "node:child_process"
import type { Socket } from "node:net"

import { closedError, ConnectionLostError, CordonError, errorOf, VersionMismatchError } from "./errors.js"
import { protocol, type Launch } from "./launch.js"
import { base64, bytesOf, deferred, encode, onLines } from "./transport.js"
import type { Call, Listener, Request, Transport } from "./transport.js"
import type { Hello, Schemas } from "./types.js"

const maxLine = 63 << 20
const maxPiece = 1 << 20
const exitTimeoutMs = 15_000

interface Pending {
  listener: Listener
  outcome: ReturnType<typeof deferred<unknown>>
  /** Resolves the write that waits for a `consumed` event. */
  consumed?: () => void
}

/** Starts the child at the first call, and never again. */
export class Local implements Transport {
  readonly #launch: Launch
  readonly #calls = new Map<number, Pending>()
  readonly #hello = deferred<Hello>()
  readonly #exited = deferred<void>()
  #child?: ChildProcessWithoutNullStreams
  /** Lines wait here for the hello, so that nothing runs under another protocol. */
  #unsent: string[] | undefined = []
  #failure?: CordonError
  #lastID = 0
  #holds = 0
  #stderr = ""

  constructor(launch: Launch) {
    this.#launch = launch
  }

  async hello(): Promise<Hello> {
    this.#connect()
    return this.#hold(this.#hello.promise)
  }

  start({ content, ...request }: Request, listener: Listener): Call {
    const id = ++this.#lastID
    if (content) request.options = { ...request.options, open_input: true }
    const line = encode({ id, ...request })
    if (Buffer.byteLength(line) > maxLine) {
      throw new CordonError("too_large", "the request is over 63 MiB", { hint: "use spawn with open_input" })
    }
    this.#connect()
    const outcome = deferred<unknown>()
    this.#calls.set(id, { listener, outcome })
    this.#send(line)
    if (content) void this.#write(id, content).then(() => this.#write(id, null))
    return {
      result: this.#hold(outcome.promise),
      cancel: () => this.#steer(id, "cancel"),
      signal: (signal) => this.#steer(id, "signal", { signal }),
      answer: (answer) => this.#steer(id, "answer", answer),
      write: (data) => this.#write(id, data),
    }
  }

  async close(): Promise<void> {
    this.#fail(closedError())
    if (!this.#child) return
    const timer = setTimeout(() => this.#child?.kill("SIGKILL"), exitTimeoutMs)
    await this.#hold(this.#exited.promise)
    clearTimeout(timer)
  }

  #connect(): void {
    if (this.#failure) throw this.#failure
    if (this.#child) return
    const { binary, args, cwd } = this.#launch
    const cannotStart = (cause: unknown) => {
      const hint = "install the package that was built for this system, and check that the directory exists"
      const message = `${binary} cannot be started in ${cwd}: ${(cause as Error).message}`
      this.#fail(new CordonError("unavailable", message, { hint, cause }))
      this.#exited.resolve()
    }
    try {
      const child = spawn(binary, args, { cwd, windowsHide: true })
      child.on("error", cannotStart)
      this.#watch(child)
      this.#child = child
    } catch (cause) {
      cannotStart(cause)
      throw this.#failure!
    }
  }

  #watch(child: ChildProcessWithoutNullStreams): void {
    for (const pipe of [child.stdin, child.stdout, child.stderr]) pipe.on("error", () => {}) // the exit says why
    child.stderr.setEncoding("utf8").on("data", (text: string) => {
      this.#stderr = (this.#stderr + text).slice(-4096)
    })
    onLines(child.stdout, (line) => this.#receive(line))
    child.on("exit", (code, signal) => {
      const ended = () => {
        clearTimeout(timer)
        this.#fail(this.#exitError(signal ?? `status ${code}`))
      }
      // Its last lines may be unread, and a process that it started may keep the pipes open.
      const timer = setTimeout(ended, 1000)
      child.on("close", ended)
      this.#exited.resolve()
    })
  }

  #exitError(how: string): CordonError {
    const said = this.#stderr.trim()
    if (this.#unsent && /unknown command/.test(said)) return this.#mismatch("has no rpc command")
    const hint = this.#unsent ? "nothing ran" : "a command in progress may have run; make a new Sandbox to go on"
    return new ConnectionLostError("connection_lost", `cordon ended with ${how}${said && `: ${said}`}`, { hint })
  }

  #mismatch(what: string): CordonError {
    const hint = "install the same release of the package and of cordon"
    return new VersionMismatchError("version_mismatch", `${this.#launch.binary} ${what}`, { hint })
  }

  /** Keeps Node alive only while someone waits. */
  async #hold<T>(promise: Promise<T>): Promise<T> {
    const child = this.#child!
    const handles = [child, child.stdin, child.stdout, child.stderr] as unknown as Pick<Socket, "ref" | "unref">[]
    if (this.#holds++ === 0) handles.forEach((handle) => handle.ref())
    try {
      return await promise
    } finally {
      if (--this.#holds === 0) handles.forEach((handle) => handle.unref())
    }
  }

  #fail(error: CordonError): void {
    this.#failure ??= error
    this.#hello.reject(this.#failure)
    for (const id of this.#calls.keys()) this.#end(id).reject(this.#failure)
    this.#child?.stdin.end()
  }

  #end(id: number): Pending["outcome"] {
    const call = this.#calls.get(id)!
    this.#calls.delete(id)
    call.consumed?.()
    return call.outcome
  }

  #send(line: string): void {
    if (this.#unsent) this.#unsent.push(line)
    else this.#child?.stdin.write(line + "\n")
  }

  #steer(id: number, op: Schemas["Operation"], body?: object): void {
    if (this.#calls.has(id)) this.#send(encode({ id, op, body }))
  }

  async #write(id: number, data: Uint8Array | null): Promise<void> {
    if (data === null) return this.#steer(id, "input", { end: true })
    for (let at = 0; at < data.length; at += maxPiece) {
      const call = this.#calls.get(id)
      if (!call) return
      this.#steer(id, "input", { base64: base64(data.subarray(at, at + maxPiece)) })
      await new Promise<void>((resolve) => (call.consumed = resolve))
    }
  }

  #receive(line: string): void {
    if (this.#failure) return
    try {
      const message = JSON.parse(line) as Schemas["LocalEvent"]
      if (this.#unsent) this.#greet(message)
      else this.#dispatch(message)
    } catch (cause) {
      const hint = "a command in progress may have run; make a new Sandbox to go on"
      const garbled = new ConnectionLostError("connection_lost", "cordon sent a line that cannot be read", {
        hint,
        cause,
      })
      this.#fail(this.#unsent ? this.#mismatch("does not speak Cordon's protocol") : garbled)
    }
  }

  #greet(message: Schemas["LocalEvent"]): void {
    if (message.event === "error") return this.#fail(errorOf(message.data))
    if (message.event !== "hello" || message.data.protocol !== protocol) {
      return this.#fail(this.#mismatch(`does not speak protocol ${protocol}`))
    }
    const unsent = this.#unsent!
    this.#unsent = undefined
    for (const line of unsent) this.#send(line)
    for (const warning of message.data.warnings ?? []) process.emitWarning(warning, "CordonWarning")
    this.#hello.resolve(message.data)
  }

  #dispatch(message: Schemas["LocalEvent"]): void {
    const id = message.id ?? 0
    if (id === 0 && message.event === "error") return this.#fail(errorOf(message.data))
    const call = this.#calls.get(id)
    if (!call) return
    switch (message.event) {
      case "result":
        return this.#end(id).resolve(message.data)
      case "error": {
        const error = errorOf(message.data)
        return this.#end(id).reject(error)
      }
      case "stdout":
      case "stderr": {
        const data = bytesOf(message.data)
        const taken = call.listener.output?.(message.event, data)
        return void Promise.resolve(taken).then(() => this.#steer(id, "ack", { bytes: data.length }))
      }
      case "consumed":
        return call.consumed?.()
      case "accepted":
        return call.listener.accepted?.(message.data.id)
      case "denial":
        return call.listener.denial?.(message.data)
      case "approval":
        return call.listener.approval?.(message.data)
      case "withdrawn":
        return call.listener.withdrawn?.(message.data.id)
    }
  }
}
