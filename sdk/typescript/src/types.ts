// The protocol's types come from openapi.json, and fields keep their names.
import type { components } from "./openapi.js"

export type Schemas = components["schemas"]
export type Result = Schemas["Result"]
export type Denial = Schemas["Denial"]
export type Grant = Schemas["Grant"]
export type Approval = Schemas["Approval"]
export type Background = Schemas["Background"]
export type Change = Schemas["Change"]
export type Changes = Schemas["KeptPreview"]
export type FileInfo = Schemas["File"]
export type Hello = Schemas["Hello"]
export type LastingSandbox = Schemas["Sandbox"]
export type Skill = Schemas["Skill"]
export type SkillContents = Schemas["SkillContents"]
export type SkillGrant = Schemas["SkillGrant"]

/** Only `true`, or `approved: true`, approves. */
export type Answer = boolean | Omit<Schemas["Answer"], "id">

/** Show a person `approval.text`. `signal` aborts once the request no longer waits. */
export type Approver = (approval: Approval, context: { signal: AbortSignal }) => Answer | PromiseLike<Answer>

export interface ApprovalOptions {
  onApproval?: Approver
  /** With no `onApproval`, a request waits in `cordon approvals` (the default) or is refused. */
  approvals?: "queue" | "refuse"
}

export interface CallOptions extends ApprovalOptions {
  /** Ends the command. The call then rejects with the signal's reason. */
  signal?: AbortSignal
}

/** What the program adds to the person's policy, as the flags of `cordon run` do. */
export type Access = Schemas["Additions"] & Pick<Schemas["Options"], "secret_values">

export interface LocalOptions extends Access, ApprovalOptions {
  /** The writable directory. Default: the current one. */
  workspace?: string
  /** A TOML file to apply over the person's config. */
  policy?: string
  mode?: "read-only" | "workspace-write"
  env?: Record<string, string>
  /** More directories to look for skills in. */
  skills?: string[]
  timeout_seconds?: number
  /** More flags for `cordon rpc`. */
  flags?: string[]
  /** The absolute path of a `cordon` to use in place of the package's own. */
  binary?: string
}

export interface ServerOptions {
  /** The address of a `cordon serve`. */
  url: string | URL
  token: string
  /** The name of a workspace there. */
  workspace?: string
  env?: Record<string, string>
  timeout_seconds?: number
}

export type SandboxOptions = LocalOptions | ServerOptions

type Managed =
  "command" | "args" | "script" | "workspace" | "async" | "lossless" | "denial_events" | "stdin" | "stdin_base64"

interface Running extends CallOptions {
  stdin?: string | Uint8Array
  /** Hears of denials as they happen. The result has the last word. */
  onDenial?: (denial: Denial) => unknown
}

export type RunOptions = Omit<Schemas["RunRequest"], Managed> &
  Pick<Schemas["Options"], "cap_limits"> &
  Access &
  Running
export type SpawnOptions = RunOptions & Pick<Schemas["Options"], "open_input">
export type ElevateOptions = Omit<Schemas["ElevationRequest"], Managed> & Running
export type ScriptOptions = Omit<Schemas["ScriptRequest"], Managed> &
  Access &
  Running & {
    /** A list of arguments, or an object of flags. */
    args?: readonly string[] | Record<string, unknown>
  }
export type FileOptions = CallOptions & Pick<Schemas["Options"], "sandbox">
export type ReviewOptions = CallOptions & Schemas["ReviewRequest"] & Pick<Schemas["Options"], "confirm">
export type StartOptions = Omit<Schemas["SandboxRequest"], "name" | "workspace"> &
  Pick<Schemas["Options"], "publish"> &
  CallOptions

/** Shell text, or a program and its arguments. */
export type Command = string | readonly string[]
/** A run's result, or its ID. */
export type Run = string | { id: string }
/** A run and all later ones in the workspace, or those from a time on. */
export interface Span {
  since: Run | Date
}
