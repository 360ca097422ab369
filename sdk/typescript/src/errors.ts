import type { Schemas } from "./types.js"

export type ErrorKind = Schemas["ErrorKind"] | "connection_lost" | "closed"

interface Details extends ErrorOptions {
  hint?: string
  answer?: Schemas["Error"]
}

/** A call was refused or failed. A denial, a timeout and a non-zero exit are results instead. */
export class CordonError extends Error {
  readonly kind: ErrorKind
  /** What to do about it. */
  readonly hint: string
  /** The gate that refused, if one did. */
  readonly gate?: Schemas["Gate"]
  /** The run's ID, if it has a record. */
  readonly id?: string
  readonly failure?: Schemas["Failure"]
  /** The error, worded for a model. */
  readonly text: string

  constructor(kind: ErrorKind, message: string, { hint = "", answer, ...options }: Details = {}) {
    super(hint ? `${message}; ${hint}` : message, options)
    this.name = new.target.name
    this.kind = kind
    this.hint = hint
    this.gate = answer?.error.gate || undefined
    this.id = answer?.id
    this.failure = answer?.failure
    this.text = answer?.text ?? `[error] ${this.message}`
  }
}

/** A gate said no, or the input was bad. */
export class RefusedError extends CordonError {}
/** This host cannot build a boundary, so nothing ran. */
export class CannotConfineError extends RefusedError {}
/** The binary does not speak this package's protocol, so nothing ran. */
export class VersionMismatchError extends CordonError {}
/** The child process or the server went away. The command may have run, and is not run again. */
export class ConnectionLostError extends CordonError {}

const classes: Partial<Record<ErrorKind, typeof CordonError>> = {
  refused: RefusedError,
  bad_input: RefusedError,
  cannot_confine: CannotConfineError,
  version_mismatch: VersionMismatchError,
}

export function errorOf(answer: Schemas["Error"]): CordonError {
  const Class = classes[answer.kind] ?? CordonError
  return new Class(answer.kind, answer.error.message, { hint: answer.error.hint, answer })
}

export function badInput(message: string, hint: string): CordonError {
  return errorOf({ kind: "bad_input", error: { gate: "arguments", message, hint } })
}

export function closedError(): CordonError {
  return new CordonError("closed", "the Sandbox is closed", { hint: "make a new one" })
}

export function refuseUnknown(options: object, hint: string): void {
  for (const [name, value] of Object.entries(options)) {
    if (value !== undefined) throw badInput(`the option ${name} cannot be used here`, hint)
  }
}
