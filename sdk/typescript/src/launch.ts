// Turns a Sandbox's options into the command line of `cordon rpc`.
import { isAbsolute } from "node:path"
import { fileURLToPath } from "node:url"

import { badInput, refuseUnknown } from "./errors.js"
import type { LocalOptions } from "./types.js"

export const protocol = 1

export const additions = [
  "allow_write",
  "allow_read",
  "allow_host",
  "allow_request",
  "allow_socket",
  "secret",
  "resolve",
  "preset",
] as const

export interface Launch {
  binary: string
  args: string[]
  cwd: string
}

/** PATH is never searched, as a command could have put a program there. */
function binaryOf(given: string | undefined): string {
  if (given === undefined) {
    return fileURLToPath(new URL(`../libexec/cordon${process.platform === "win32" ? ".exe" : ""}`, import.meta.url))
  }
  if (!isAbsolute(given)) throw badInput(`the binary ${given} is not an absolute path`, "give one, or leave it out")
  return given
}

export function launchOf({ binary, flags = [], timeout_seconds, ...rest }: LocalOptions): Launch {
  const args = ["rpc", `--protocol=${protocol}`]
  for (const name of ["workspace", "policy", "mode", "skills", ...additions] as const) {
    for (const value of [rest[name] ?? []].flat()) args.push(`--${name.replace("_", "-")}=${value}`)
    delete rest[name]
  }
  refuseUnknown(rest, "check its spelling; a server also needs url")
  if (timeout_seconds !== undefined) args.push(`--timeout=${timeout_seconds}s`)
  return { binary: binaryOf(binary), args: [...args, ...flags], cwd: process.cwd() }
}
