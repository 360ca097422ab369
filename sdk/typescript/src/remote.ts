// The HTTP API of `cordon serve`. Nothing is retried, and no redirect is followed.
import type { IncomingMessage, RequestOptions } from "node:http"
import { buffer, json } from "node:stream/consumers"

import { badInput, closedError, ConnectionLostError, CordonError, errorOf, refuseUnknown } from "./errors.js"
import { bytesOf, deferred, encode, onLines } from "./transport.js"
import type { Call, Listener, Request, Transport } from "./transport.js"
import type { Result, Schemas, ServerOptions } from "./types.js"

/** Each has its method, its path under /v1, and where the workspace's name goes. */
const routes: Partial<Record<Request["op"], [string, string, ("body" | "query")?]>> = {
  run: ["POST", "runs", "body"],
  elevate: ["POST", "runs/{id}/elevate"],
  cancel: ["POST", "runs/{id}/cancel"],
  getFile: ["GET", "files/{path}", "query"],
  putFile: ["PUT", "files/{path}", "query"],
  deleteFile: ["DELETE", "files/{path}", "query"],
  listFiles: ["GET", "files", "query"],
  startSandbox: ["POST", "sandboxes", "body"],
  listSandboxes: ["GET", "sandboxes"],
  stopSandbox: ["DELETE", "sandboxes/{name}"],
  getBackground: ["GET", "runs/{id}/background"],
  stopBackground: ["DELETE", "runs/{id}/background"],
  listSkills: ["GET", "skills"],
  getSkill: ["GET", "skills/{name}"],
  reviewSkill: ["GET", "skills/{name}/grant"],
  grantSkill: ["POST", "skills/{name}/grant"],
  runScript: ["POST", "skills/{name}/runs", "body"],
  putSecret: ["PUT", "secrets/{name}"],
  deleteSecret: ["DELETE", "secrets/{name}"],
  diff: ["GET", "runs/{id}/diff"],
  undo: ["POST", "runs/{id}/undo"],
  apply: ["POST", "runs/{id}/apply"],
  discard: ["POST", "runs/{id}/discard"],
  diffSpan: ["GET", "diff", "query"],
  undoSpan: ["POST", "undo", "body"],
  applySpan: ["POST", "apply", "body"],
}

const localOnly = "it is for the local host; a server's policy and approvers are its own"

export class Remote implements Transport {
  readonly #url: URL
  readonly #token: string
  readonly #workspace?: string
  readonly #calls = new Set<AbortController>()
  #closed = false

  constructor({ url, token, workspace, ...rest }: ServerOptions) {
    refuseUnknown(rest, localOnly)
    if (!/^https?:\/\//.test(String(url)) || !URL.canParse(String(url))) {
      throw badInput("url is not an HTTP address", "give one such as http://127.0.0.1:7400")
    }
    if (!/^[!-~]+$/.test(token?.trim() ?? ""))
      throw badInput("the token is missing or malformed", "`cordon token create` makes one")
    this.#url = new URL(url)
    this.#token = token.trim()
    this.#workspace = workspace
  }

  start(request: Request, listener: Listener): Call {
    if (this.#closed) throw closedError()
    const [target, payload] = this.#prepare(request)
    const connection = new AbortController()
    const hangUp = () => connection.abort(new CordonError("canceled", "it was canceled"))
    let run: string | undefined
    const accepted = (id: string) => {
      run = id
      listener.accepted?.(id)
    }
    let release = () => {}
    const canceled = new Promise<void>((resolve) => (release = resolve))
    const output: Listener["output"] = (stream, data) => {
      const taken = listener.output?.(stream, data)
      return taken && Promise.race([taken, canceled])
    }
    this.#calls.add(connection)
    const result = this.#send({ ...target, signal: connection.signal }, payload)
      .then((response) => read(request, response, { ...listener, accepted, output }))
      .catch((cause: unknown) => {
        connection.signal.throwIfAborted()
        throw cause instanceof CordonError ? cause : this.#lost(cause as Error)
      })
      .finally(() => this.#calls.delete(connection))
    return {
      result,
      cancel: () => {
        if (!this.#calls.has(connection)) return
        // The server cancels a run whose client hangs up, but then there is no result.
        if (run === undefined || this.#closed) return hangUp()
        release()
        this.start({ op: "cancel", params: { id: run } }, {}).result.catch(hangUp)
      },
      signal: () => refuseUnknown({ signal: true }, "a server sends no signals; call kill() with no argument"),
      answer: () => {}, // a server sends no approvals
      write: () => Promise.resolve(), // and open_input is refused
    }
  }

  close(): Promise<void> {
    this.#closed = true
    for (const connection of this.#calls) connection.abort(closedError())
    return Promise.resolve()
  }

  #prepare({ op, params, body, options, content }: Request): [RequestOptions, string | Uint8Array | undefined] {
    const route = routes[op]
    if (!route) throw badInput(`a server has no ${op}`, localOnly)
    const [method, pattern, workspaceIn] = route
    const { stream, ...rest } = options ?? {}
    // A server always keeps a request under its limits, and a connection has its own window.
    refuseUnknown({ ...rest, window: undefined, cap_limits: undefined }, localOnly)
    const query: Record<string, string | undefined> = { ...params }
    const path = pattern.replace(/{(\w+)}/, (_, name: string) => {
      const value = query[name]
      if (!value || /^\.\.?$/.test(value)) throw badInput(`the ${name} cannot be "${value ?? ""}"`, "give a name")
      delete query[name]
      return encodeURIComponent(value)
    })
    if (workspaceIn === "query") query.workspace = this.#workspace
    if (workspaceIn === "body") body = { ...body, workspace: this.#workspace }
    const headers: Record<string, string> = { authorization: `Bearer ${this.#token}` }
    if (op === "run" && stream) {
      headers.accept = "text/event-stream"
      body = { ...body, lossless: true }
    }
    const sendsBody = method === "POST" || method === "PUT"
    if (sendsBody) headers["content-type"] = content ? "application/octet-stream" : "application/json"
    else refuseUnknown(body ?? {}, "check its spelling")
    const given = Object.entries(query).filter((entry): entry is [string, string] => entry[1] !== undefined)
    const search = new URLSearchParams(given).toString()
    const whole = `${this.#url.pathname.replace(/\/$/, "")}/v1/${path}${search && "?"}${search}`
    return [{ method, path: whole, headers }, content ?? (sendsBody ? encode(body ?? {}) : undefined)]
  }

  /** fetch would give up after five minutes, which a run may outlast. */
  async #send(target: RequestOptions, payload: string | Uint8Array | undefined): Promise<IncomingMessage> {
    const { request } = this.#url.protocol === "https:" ? await import("node:https") : await import("node:http")
    return new Promise((resolve, reject) => request(this.#url, target, resolve).on("error", reject).end(payload))
  }

  #lost(cause: Error): CordonError {
    const hint = "check that `cordon serve` runs there; a command that was sent may have run"
    return new ConnectionLostError("connection_lost", `no answer from ${this.#url.origin}: ${cause.message}`, {
      hint,
      cause,
    })
  }
}

async function read({ op }: Request, response: IncomingMessage, listener: Listener): Promise<unknown> {
  const status = response.statusCode ?? 0
  if (status >= 300) {
    const answer = (await json(response).catch(() => null)) as Schemas["Error"] | null
    throw answer?.error?.message ? errorOf(answer) : new Error(`HTTP status ${status}`)
  }
  if (response.headers["content-type"]?.startsWith("text/event-stream")) return readEvents(response, listener)
  if (op === "getFile" || status === 204) return listener.output?.("stdout", await buffer(response))
  const answer = await json(response)
  // Only a stream has denials as they happen.
  if (listener.denial) (answer as Result).denials.forEach((denial) => listener.denial?.(denial))
  return answer
}

function readEvents(response: IncomingMessage, listener: Listener): Promise<unknown> {
  const outcome = deferred<unknown>()
  let waiting = 0
  const pauseFor = async (taken: Promise<void>) => {
    waiting++
    response.pause()
    await taken
    if (--waiting === 0) response.resume()
  }
  const dispatch = (message: Schemas["Event"]) => {
    switch (message.event) {
      case "result":
        return outcome.resolve(message.data)
      case "error":
        throw errorOf(message.data)
      case "skipped":
        throw new Error(`${message.data.bytes} bytes of output were skipped`)
      case "accepted":
        return listener.accepted?.(message.data.id)
      case "denial":
        return listener.denial?.(message.data)
      case "stdout":
      case "stderr": {
        const taken = listener.output?.(message.event, bytesOf(message.data))
        if (taken) void pauseFor(taken)
      }
    }
  }
  let event = ""
  onLines(response, (line) => {
    try {
      if (line.startsWith("event: ")) event = line.slice(7)
      if (line.startsWith("data: ")) dispatch({ event, data: JSON.parse(line.slice(6)) as unknown } as Schemas["Event"])
    } catch (error) {
      outcome.reject(error)
      response.destroy()
    }
  })
  response.on("error", outcome.reject).on("close", () => outcome.reject(new Error("the stream ended early")))
  return outcome.promise
}
