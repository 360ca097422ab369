// The AI SDK's sandbox session, for tools that others wrote.
import { Writable, type Readable } from "node:stream"
import { buffer } from "node:stream/consumers"
import { ReadableStream } from "node:stream/web"

import type { Experimental_SandboxSession as Session } from "ai"

import { CordonError } from "./errors.js"
import type { Sandbox } from "./sandbox.js"
import { offer, wordingWithoutTool } from "./tools.js"
import type { Result, RunOptions } from "./types.js"

type Start = Parameters<Session["spawn"]>[0]
type Path = Parameters<Session["stat"]>[0]

const entryTypes = { file: "file", folder: "directory", link: "symlink", special: "other" } as const

const statScript = `if [ -d "$1" ]; then echo directory 0
elif [ -f "$1" ]; then ls -dnL "$1" | awk 'NR == 1 { print "file", $5 }'
elif [ -e "$1" ]; then echo other 0; fi`

async function orNull<T>(promise: Promise<T>): Promise<T | null> {
  try {
    return await promise
  } catch (error) {
    if (error instanceof CordonError && error.kind === "not_found") return null
    throw error
  }
}

/** The `experimental_sandbox` for `generateText`, `streamText` or an agent. What was blocked follows `stderr`. */
export function cordonSession(sandbox: Sandbox, options: RunOptions = {}): Session {
  const placed = ({ workingDirectory, env, abortSignal }: Omit<Start, "command">): RunOptions => ({
    model_text: wordingWithoutTool,
    ...options,
    dir: workingDirectory ?? options.dir,
    env: { ...options.env, ...env },
    signal: abortSignal,
  })
  const fileOptions = ({ abortSignal }: Path) => ({ sandbox: options.sandbox, signal: abortSignal })
  const notesOf = (result: Result, command: string) => {
    // The session has a field for the exit code, and its users may parse stderr.
    const notes = (result.notes ?? []).filter((note) => !note.startsWith("[exit code"))
    return [...notes, ...offer(sandbox, result, command)].map((note) => note + "\n").join("")
  }
  const read = (file: Path) => orNull(sandbox.readFile(file.path, fileOptions(file)))
  const refuseIfReadOnly = () => {
    if (options.read_only || options.preview || options.scratch) {
      throw new CordonError("refused", "the session's file methods are read-only")
    }
  }
  const write = async (file: Path, content: Uint8Array) => {
    refuseIfReadOnly()
    await sandbox.writeFile(file.path, content, fileOptions(file))
  }

  /** Only a confined command follows a symlink. */
  const inspect = async (file: Path, script: string) => {
    const path = file.path.startsWith("/") ? file.path : `./${file.path}`
    const result = await sandbox.run(["sh", "-c", script, "stat", path], { ...fileOptions(file), model_text: {} })
    if (result.restricted || result.exit_code !== 0) throw new CordonError("refused", result.text ?? "")
    return result.stdout.trim()
  }

  const spawn = async (start: Start) => {
    const child = sandbox.spawn(start.command, { ...placed(start), open_input: start.stdin || undefined })
    await child.id
    async function* withNotes(stderr: Readable): AsyncGenerator<Uint8Array> {
      yield* stderr
      const notes = await child.wait().then(
        (result) => notesOf(result, start.command),
        () => "",
      )
      if (notes) yield Buffer.from(notes)
    }
    return {
      stdout: ReadableStream.from<Uint8Array>(child.stdout),
      stderr: ReadableStream.from(withNotes(child.stderr)),
      ...(child.stdin && { stdin: Writable.toWeb(child.stdin) }),
      wait: async () => ({ exitCode: (await child.wait()).exit_code }),
      kill: () => child[Symbol.asyncDispose](),
    }
  }

  return {
    description:
      "Commands start in the workspace, inside a Cordon sandbox. What its policy blocks is named at the end of stderr.",
    spawn: spawn as Session["spawn"],
    async run({ command, maxOutputLength, ...start }) {
      const result = await sandbox.run(command, placed(start))
      const notes = notesOf(result, command)
      const separator = notes && /[^\n]$/.test(result.stderr) ? "\n" : ""
      const stderr = result.stderr + separator + notes
      if (maxOutputLength === undefined) return { exitCode: result.exit_code, stdout: result.stdout, stderr }
      // The notes are the last to go.
      const room = Math.max(maxOutputLength - notes.length - separator.length, 0)
      return {
        exitCode: result.exit_code,
        stdout: result.stdout.slice(0, maxOutputLength),
        stderr: (result.stderr.slice(0, room) + separator + notes).slice(0, maxOutputLength),
        stdoutLength: result.stdout.length,
        stderrLength: stderr.length,
      }
    },
    readBinaryFile: read,
    async readFile(file) {
      const data = await read(file)
      return data && ReadableStream.from<Uint8Array>([data])
    },
    async readTextFile({ encoding = "utf-8", startLine = 1, endLine, ...file }) {
      const text = (await read(file))?.toString(encoding as BufferEncoding)
      if (text === undefined) return null
      const lines = text.split("\n")
      const chosen = lines.slice(Math.max(startLine, 1) - 1, endLine).join("\n")
      return endLine !== undefined && endLine < lines.length ? chosen.replace(/\r$/, "") : chosen
    },
    writeBinaryFile: (file) => write(file, file.content),
    writeFile: async (file) => write(file, await buffer(file.content)),
    writeTextFile: async (file) => write(file, Buffer.from(file.content, file.encoding as BufferEncoding | undefined)),
    async stat(file) {
      const [type, size] = (await inspect(file, statScript)).split(" ")
      return type ? { type: type as "file" | "directory" | "other", size: Number(size) } : null
    },
    async listDirectory(file) {
      const entries = await orNull(sandbox.listFiles(file.path, fileOptions(file)))
      return entries && entries.map(({ path, type }) => ({ name: path.split("/").at(-1)!, type: entryTypes[type] }))
    },
    async deleteFile(file) {
      refuseIfReadOnly()
      if (await inspect(file, `if [ -d "$1" ] && [ ! -L "$1" ]; then echo directory; fi`)) {
        throw new CordonError("is_directory", `${file.path} is a directory`, { hint: "name a file" })
      }
      return (await orNull(sandbox.deleteFile(file.path, fileOptions(file)))) !== null
    },
  }
}
