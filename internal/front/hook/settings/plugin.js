import { spawn } from "node:child_process"

const { hook, starts } = SETTINGS

// Shared, so that with this plugin in the project and in the user's folder only the first wraps a call.
const { wrapped, originals } = (globalThis[Symbol.for("cordon")] ??= { wrapped: new WeakSet(), originals: new Map() })

function call(event) {
  return new Promise((resolve, reject) => {
    const child = spawn(hook[0], hook.slice(1))
    const out = [], errors = []
    child.stdout.on("data", (chunk) => out.push(chunk))
    child.stderr.on("data", (chunk) => errors.push(chunk))
    child.stdin.on("error", () => {}) // its exit status says why
    child.on("error", (error) => reject(new Error(`cordon: the command was not run: ${error.message}`)))
    child.on("close", (status) =>
      status === 0 ? resolve(Buffer.concat(out).toString()) : reject(new Error(Buffer.concat(errors).toString() || "cordon: the hook failed")))
    child.stdin.end(JSON.stringify(event))
  })
}

// The rules that opencode would apply to this session's commands, in its order.
async function permissionsOf(client, id) {
  const [{ data: session }, { data: agents }] = await Promise.all([client.session.get({ path: { id } }), client.app.agents()])
  const own = agents?.find(({ name }) => name === session?.agent)?.permission
  // Without them the hook reads the settings files.
  return Array.isArray(own) ? [...own, ...(session.permission ?? [])] : undefined
}

// A subagent has a session of its own, and shares the sandbox of the one that it came from.
async function rootOf(client, id) {
  const { data: session } = await client.session.get({ path: { id } })
  return session?.parentID ? rootOf(client, session.parentID) : id
}

export const Cordon = async ({ client, directory }) => ({
  // Where opencode would ask before a command, it need not for a confined one.
  config: async (config) => {
    const table = (rules) => (typeof rules === "string" ? { "*": rules } : { ...rules })
    const tools = table(config.permission), bash = table(tools.bash)
    if ((bash["*"] ?? tools["*"]) !== "ask") return
    for (const start of starts) bash[`${start} *`] = "allow"
    config.permission = { ...tools, bash }
  },

  event: async ({ event }) => {
    if (event.type === "session.deleted") await call({ hook_event_name: "SessionEnd", session_id: event.properties.info.id }).catch(() => {})
  },

  // An exception blocks the tool.
  "tool.execute.before": async ({ tool, sessionID }, { args }) => {
    if (tool !== "bash" || wrapped.has(args)) return
    const [permissions, session_id] = await Promise.all([permissionsOf(client, sessionID), rootOf(client, sessionID)])
    const event = { hook_event_name: "tool.execute.before", session_id, cwd: directory, tool_name: tool, tool_input: args, permissions }
    const answer = JSON.parse(await call(event))
    if (answer.decision !== "allow") throw new Error(answer.reason ?? "cordon: the hook did not allow the command")
    const { command } = answer.hookSpecificOutput.tool_input
    originals.set(command, args.command)
    args.command = command
    wrapped.add(args)
    if (answer.systemMessage) client.tui.showToast({ body: { message: answer.systemMessage, variant: "warning" } }).catch(() => {})
  },

  // Commands may change what the agent itself has made in /tmp.
  "tool.execute.after": async ({ tool, sessionID, args }) => {
    if (tool !== "write" || !args?.filePath?.startsWith("/tmp/")) return
    const event = { hook_event_name: "tool.execute.after", tool_name: tool, tool_input: { file_path: args.filePath } }
    await rootOf(client, sessionID).then((session_id) => call({ ...event, session_id })).catch(() => {})
  },

  // opencode records the call as it ran. A model that saw that would copy it, and Cordon does not nest.
  "experimental.chat.messages.transform": async (_, { messages }) => {
    for (const { state } of messages.flatMap(({ parts }) => parts)) {
      if (originals.has(state?.input?.command)) state.input = { ...state.input, command: originals.get(state.input.command) }
    }
  },
})
