/// <reference lib="esnext.disposable" preserve="true" />
export { CannotConfineError, ConnectionLostError, CordonError, RefusedError, VersionMismatchError } from "./errors.js"
export type { ErrorKind } from "./errors.js"
export type { Process } from "./process.js"
export { Sandbox } from "./sandbox.js"
export type * from "./types.js"
