// The adapter for the OpenAI Agents SDK.
import { shellTool, tool, type Shell, type ShellOutputResult, type Tool } from "@openai/agents"

import type { Sandbox } from "./sandbox.js"
import { isForModel, offer, runOptions, toolSpecs, type ToolOptions, type ToolSpec } from "./tools.js"
import type { RunOptions } from "./types.js"

export type { ToolOptions }

async function runOne(sandbox: Sandbox, command: string, options: RunOptions): Promise<ShellOutputResult> {
  try {
    const result = await sandbox.run(command, options)
    const notes = [...(result.notes ?? []), ...offer(sandbox, result, command)]
    // The notes come first, as the API cuts output at the length that the model asked for.
    const stderr = [...notes, result.stderr].join("\n")
    if (result.status === "timed_out") return { stdout: result.stdout, stderr, outcome: { type: "timeout" } }
    return { stdout: result.stdout, stderr, outcome: { type: "exit", exitCode: result.exit_code } }
  } catch (error) {
    if (!isForModel(error)) throw error
    return { stdout: "", stderr: error.text, outcome: { type: "exit", exitCode: 126 } }
  }
}

/** The `shell` for a `shellTool`. Its denials name `request_elevation`, which `cordonTools` has. */
export function cordonShell(sandbox: Sandbox, options: ToolOptions = {}): Shell {
  return {
    async run({ commands, timeoutMs, maxOutputLength }) {
      const output: ShellOutputResult[] = []
      for (const command of commands) {
        const entry = await runOne(sandbox, command, runOptions(options, timeoutMs && timeoutMs / 1000))
        output.push(entry)
        if (entry.outcome.type === "timeout") break
      }
      return { output, maxOutputLength }
    },
  }
}

function functionTool(name: string, spec: ToolSpec): Tool {
  return tool({
    name,
    description: spec.description,
    parameters: spec.parameters as never,
    needsApproval: (_, input) => Promise.resolve(spec.needsApproval?.(input) ?? false),
    execute(input, context, details) {
      const callId = details?.toolCall?.callId
      const approved = callId !== undefined && context?.isToolApproved({ toolName: name, callId }) === true
      return spec.execute(input, { signal: details?.signal, approved })
    },
  })
}

/**
 * An agent's tools: the shell, `request_elevation` and those for skills.
 * `shell: false` gives the function `run_command` instead, for models that have no shell tool.
 */
export function cordonTools(
  sandbox: Sandbox,
  { shell = true, ...options }: ToolOptions & { shell?: boolean } = {},
): Tool[] {
  const { run_command, ...others } = toolSpecs(sandbox, options)
  const first = shell ? shellTool({ shell: cordonShell(sandbox, options) }) : functionTool("run_command", run_command)
  return [first, ...Object.entries(others).map(([name, spec]) => functionTool(name, spec))]
}
