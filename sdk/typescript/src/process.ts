import { Readable, Writable } from "node:stream"

import { deferred, type Call, type Listener } from "./transport.js"
import type { Result } from "./types.js"

/** A stream of output, which holds up the command while its buffer is full. */
class Output extends Readable {
  #room?: ReturnType<typeof deferred<void>>

  constructor() {
    super({ highWaterMark: 1 << 20 })
    this.on("close", () => this._read())
  }

  add(data: Buffer): Promise<void> | undefined {
    if (this.destroyed || this.readableEnded || this.push(data)) return undefined
    this.#room ??= deferred()
    return this.#room.promise
  }

  override _read(): void {
    this.#room?.resolve()
    this.#room = undefined
  }
}

/** A command in progress. Its streams emit no errors: `wait` reports them. */
export class Process implements AsyncDisposable {
  /** The exact bytes. A command that prints a few MiB waits until they are read. */
  readonly stdout: Readable
  readonly stderr: Readable
  /** Only with `open_input`. */
  readonly stdin: Writable | null = null
  /** The run's ID, once it is on record. */
  readonly id: Promise<string>
  readonly #call: Call

  /** Use `Sandbox.spawn`. */
  constructor(start: (listener: Listener) => Call, openInput: boolean) {
    const streams = { stdout: new Output(), stderr: new Output() }
    const id = deferred<string>()
    this.stdout = streams.stdout
    this.stderr = streams.stderr
    this.id = id.promise
    const call = start({ accepted: id.resolve, output: (name, data) => streams[name].add(data) })
    this.#call = call
    if (openInput) {
      this.stdin = new Writable({
        write: (data: Buffer, _, done) => void call.write(data).then(() => done()),
        final: (done) => void call.write(null).then(() => done()),
      })
    }
    void this.wait()
      .then((result) => id.resolve(result.id), id.reject)
      .then(() => Object.values(streams).forEach((stream) => stream.push(null)))
  }

  /** The result, whose `stdout` and `stderr` are empty. */
  wait(): Promise<Result> {
    return this.#call.result as Promise<Result>
  }

  /** Ends the command and all that it started, or only sends it a signal. */
  kill(signal?: "SIGINT" | "SIGTERM" | "SIGHUP" | "SIGQUIT" | "SIGKILL" | "SIGUSR1" | "SIGUSR2"): void {
    if (signal) this.#call.signal(signal)
    else this.#call.cancel()
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.kill()
    await this.wait().catch(() => {})
  }
}
