import { begin } from "./call.js"
import { badInput } from "./errors.js"
import { additions, launchOf } from "./launch.js"
import { Local } from "./local.js"
import { Process } from "./process.js"
import { Remote } from "./remote.js"
import { base64, type Call, type Listener, type Request, type Transport } from "./transport.js"
import type * as T from "./types.js"

type Options = T.CallOptions & Pick<T.RunOptions, "onDenial" | "stdin" | "secret_values">
type Defaults = Pick<T.LocalOptions, "env" | "timeout_seconds" | "secret_values" | "onApproval" | "approvals">

const protocolOptions = new Set(["cap_limits", "confirm", "open_input", "publish"])
const policyOptions = new Set<string>(additions)
/** Output that the program has not read, beyond which the command waits. */
const window = 1 << 20

/** Runs commands in a workspace under the person's own policy, or on a `cordon serve`. Every gate is in Cordon. */
export class Sandbox implements AsyncDisposable {
  /** Who answers requests, if the options said. */
  readonly approver: "callback" | "queue" | "refuse" | "server" | undefined
  readonly #transport: Transport
  readonly #defaults: Defaults

  constructor(options: T.SandboxOptions = {}) {
    if ("url" in options) {
      const { env, timeout_seconds, ...server } = options
      this.#transport = new Remote(server)
      this.#defaults = { env, timeout_seconds }
      this.approver = "server"
      return
    }
    // Values go in calls, as others can read a command line.
    const { env, secret_values, onApproval, approvals, ...launch } = options
    this.#transport = new Local(launchOf(launch))
    this.#defaults = { env, secret_values, onApproval, approvals }
    this.approver = onApproval ? "callback" : approvals
  }

  /** Starts the local Cordon, which the first call otherwise does, and describes it. */
  async info(): Promise<T.Hello> {
    if (this.#transport instanceof Local) return this.#transport.hello()
    throw badInput("info is for the local host", "a server has /readyz")
  }

  /** Runs a command to its end. A denial, a timeout and a non-zero exit are results. */
  async run(command: T.Command, options: T.RunOptions = {}): Promise<T.Result> {
    return this.#call({ op: "run", body: commandOf(command) }, this.#placed(options))
  }

  /** Starts a command, and streams its output. */
  spawn(command: T.Command, options: T.SpawnOptions = {}): Process {
    const request: Request = { op: "run", body: commandOf(command), options: { stream: true, window } }
    return new Process((listener) => this.#begin(request, this.#placed(options), listener), Boolean(options.open_input))
  }

  /** Asks for a result's `elevation`. After a yes, takes back the blocked attempt and runs the command again. */
  async elevate(run: T.Run, options: T.ElevateOptions = {}): Promise<T.Result> {
    return this.#call({ op: "elevate", params: { id: idOf(run) } }, options)
  }

  /** Reads a file as a command sees it. */
  async readFile(path: string, { sandbox, ...options }: T.FileOptions = {}): Promise<Buffer> {
    const pieces: Buffer[] = []
    const request: Request = { op: "getFile", params: { path }, options: { stream: true, sandbox } }
    await this.#begin(request, options, { output: (_, data) => void pieces.push(data) }).result
    return Buffer.concat(pieces)
  }

  /** Writes a file, and makes the directories above it. */
  async writeFile(
    path: string,
    data: string | Uint8Array,
    { sandbox, mode, ...options }: T.FileOptions & { mode?: number } = {},
  ): Promise<T.FileInfo> {
    const content = typeof data === "string" ? Buffer.from(data) : data
    if (!(content instanceof Uint8Array))
      throw badInput("the content is neither text nor bytes", "give a string or a Uint8Array")
    const params = { path, mode: mode?.toString(8) }
    return this.#call({ op: "putFile", params, options: { sandbox }, content }, options)
  }

  async deleteFile(path: string, { sandbox, ...options }: T.FileOptions = {}): Promise<void> {
    await this.#call({ op: "deleteFile", params: { path }, options: { sandbox } }, options)
  }

  async listFiles(dir?: string, { sandbox, ...options }: T.FileOptions = {}): Promise<T.FileInfo[]> {
    return this.#list({ op: "listFiles", params: { dir }, options: { sandbox } }, options)
  }

  /** Starts a lasting sandbox. Runs that name it in `sandbox` share its processes, loopback and /tmp. */
  async startSandbox(name: string, options: T.StartOptions = {}): Promise<T.LastingSandbox> {
    return this.#call({ op: "startSandbox", body: { name } }, options)
  }

  async listSandboxes(options: T.CallOptions = {}): Promise<T.LastingSandbox[]> {
    return this.#list({ op: "listSandboxes" }, options)
  }

  async stopSandbox(name: string, options: T.CallOptions = {}): Promise<void> {
    await this.#call({ op: "stopSandbox", params: { name } }, options)
  }

  /** Reports on what a run left running in a lasting sandbox. */
  async getBackground(run: T.Run, options: T.CallOptions = {}): Promise<T.Background> {
    return this.#call({ op: "getBackground", params: { id: idOf(run) } }, options)
  }

  async stopBackground(run: T.Run, options: T.CallOptions = {}): Promise<T.Background> {
    return this.#call({ op: "stopBackground", params: { id: idOf(run) } }, options)
  }

  async listSkills(options: T.CallOptions = {}): Promise<T.Skill[]> {
    return this.#list({ op: "listSkills" }, options)
  }

  async getSkill(name: string, options: T.CallOptions = {}): Promise<T.SkillContents> {
    return this.#call({ op: "getSkill", params: { name } }, options)
  }

  async listSkillFiles(name: string, options: T.CallOptions = {}): Promise<string[]> {
    return this.#list({ op: "listSkillFiles", params: { name } }, options)
  }

  async readSkillFile(name: string, path: string, options: T.CallOptions = {}): Promise<Buffer> {
    const content = await this.#call<T.Schemas["Content"]>({ op: "getSkillFile", params: { name, path } }, options)
    return Buffer.from(content.base64 ?? "", "base64")
  }

  /** Says what a grant would allow, and gives the digest for it. */
  async reviewSkill(
    name: string,
    { script, ...options }: T.CallOptions & { script?: string } = {},
  ): Promise<T.SkillGrant> {
    return this.#call({ op: "reviewSkill", params: { name, script } }, options)
  }

  /** Grants the files that were reviewed. It needs a yes from `onApproval`, or on a server an approver's token. */
  async grantSkill(name: string, options: T.Schemas["SkillGrantRequest"] & T.CallOptions): Promise<T.SkillGrant> {
    return this.#call({ op: "grantSkill", params: { name } }, options)
  }

  /** Runs a script of a granted skill. */
  async runScript(skill: string, script: string, options: T.ScriptOptions = {}): Promise<T.Result> {
    return this.#call({ op: "runScript", params: { name: skill }, body: { script } }, this.#placed(options))
  }

  /** Stores a secret on a server, with an approver's token. Locally, use `secret` and `secret_values`. */
  async putSecret(name: string, secret: T.Schemas["PutSecretRequest"] & T.CallOptions): Promise<void> {
    await this.#call({ op: "putSecret", params: { name } }, secret)
  }

  async deleteSecret(name: string, options: T.CallOptions = {}): Promise<void> {
    await this.#call({ op: "deleteSecret", params: { name } }, options)
  }

  async diff(runs: T.Run | T.Span, options: T.CallOptions = {}): Promise<T.Change[]> {
    if (isSpan(runs)) return this.#list({ op: "diffSpan", params: { since: sinceOf(runs) } }, options)
    return this.#list({ op: "diff", params: { id: idOf(runs) } }, options)
  }

  /** Takes back changes to the workspace. */
  async undo(runs: T.Run | T.Span, options: T.ReviewOptions = {}): Promise<T.Changes> {
    if (isSpan(runs)) return this.#call({ op: "undoSpan", body: { since: sinceOf(runs) } }, options)
    return this.#call({ op: "undo", params: { id: idOf(runs) } }, options)
  }

  /** Makes the changes of a preview, or those that were undone. */
  async apply(runs: T.Run | T.Span, options: T.ReviewOptions = {}): Promise<T.Changes> {
    if (isSpan(runs)) return this.#call({ op: "applySpan", body: { since: sinceOf(runs) } }, options)
    return this.#call({ op: "apply", params: { id: idOf(runs) } }, options)
  }

  async discard(run: T.Run, options: T.ReviewOptions = {}): Promise<T.Changes> {
    return this.#call({ op: "discard", params: { id: idOf(run) } }, options)
  }

  /** Ends the calls in progress and the local lasting sandboxes. */
  close(): Promise<void> {
    return this.#transport.close()
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }

  #placed<O extends T.RunOptions | T.ScriptOptions>(options: O): O {
    const { env, timeout_seconds } = this.#defaults
    return { ...options, env: { ...env, ...options.env }, timeout_seconds: options.timeout_seconds ?? timeout_seconds }
  }

  #call<R>(request: Request, options: Options): Promise<R> {
    return this.#begin(request, options).result as Promise<R>
  }

  async #list<R>(request: Request, options: Options): Promise<R[]> {
    return (await this.#call<R[] | null>(request, options)) ?? []
  }

  /** Sorts the options into a request's parts. Unknown ones go in the body, where Cordon refuses them. */
  #begin(request: Request, given: Options, listener?: Listener): Call {
    const { signal, onDenial, onApproval, approvals, stdin, secret_values, ...rest } = given
    const body: Record<string, unknown> = {}
    const options: Record<string, unknown> = { ...request.options }
    for (const [name, value] of Object.entries(rest)) {
      if (value === undefined) continue
      if (policyOptions.has(name)) options.policy = { ...(options.policy as object), [name]: value }
      else if (protocolOptions.has(name)) options[name] = value
      else body[name] = value
    }
    if (stdin instanceof Uint8Array) body.stdin_base64 = base64(stdin)
    else body.stdin = stdin
    if (onDenial) body.denial_events = true
    if (secret_values ?? this.#defaults.secret_values) {
      options.secret_values = { ...this.#defaults.secret_values, ...secret_values }
    }
    const approver = onApproval ?? (approvals ? undefined : this.#defaults.onApproval)
    options.approvals = approver ? "caller" : (approvals ?? this.#defaults.approvals)
    const whole = { ...request, body: { ...body, ...request.body }, options }
    return begin(this.#transport, whole, { signal, onDenial, onApproval: approver }, listener)
  }
}

function commandOf(command: T.Command): object {
  return typeof command === "string" ? { command } : { args: command }
}

function idOf(run: T.Run): string {
  const id = typeof run === "string" ? run : run?.id
  if (!id) throw badInput("no run was named", "give a result, or its id")
  return id
}

function isSpan(runs: T.Run | T.Span): runs is T.Span {
  return typeof runs === "object" && runs !== null && "since" in runs
}

function sinceOf({ since }: T.Span): string {
  return since instanceof Date ? since.toISOString() : idOf(since)
}
