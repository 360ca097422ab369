// The adapter for the Vercel AI SDK 7.
import { jsonSchema, tool, type ModelMessage, type Tool } from "ai"

import type { Sandbox } from "./sandbox.js"
import { toolSpecs, type Input, type ToolOptions, type ToolSpec } from "./tools.js"

export { cordonSession } from "./ai-session.js"
export type { ToolOptions }

/** A program's `toolApproval` can switch off `needsApproval`, so being called is no proof of a yes. */
function wasApproved(messages: ModelMessage[], toolCallId: string): boolean {
  const last = messages.at(-1)
  if (last?.role !== "tool") return false
  const requests = messages
    .flatMap((message) => (message.role === "assistant" && Array.isArray(message.content) ? message.content : []))
    .filter((part) => part.type === "tool-approval-request")
    .filter((request) => request.toolCallId === toolCallId)
  // A model chooses its calls' IDs, and could reuse that of an approved one.
  const calls = requests.length === 1 ? requests : []
  return last.content
    .filter((part) => part.type === "tool-approval-response")
    .some((response) => response.approved && calls.some((request) => request.approvalId === response.approvalId))
}

function toolOf(spec: ToolSpec): Tool<Input, string> {
  return tool({
    description: spec.description,
    inputSchema: jsonSchema<Input>(spec.parameters),
    needsApproval: spec.needsApproval,
    execute: (input, { abortSignal, messages, toolCallId }) =>
      spec.execute(input, { signal: abortSignal, approved: wasApproved(messages, toolCallId) }),
  })
}

type Name = keyof ReturnType<typeof toolSpecs>

/** The `tools` for `generateText`, `streamText` or an agent. */
export function cordonTools(sandbox: Sandbox, options: ToolOptions = {}): Record<Name, Tool<Input, string>> {
  const tools = Object.entries(toolSpecs(sandbox, options)).map(([name, spec]) => [name, toolOf(spec)])
  return Object.fromEntries(tools) as Record<Name, Tool<Input, string>>
}
