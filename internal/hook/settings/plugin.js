import { spawn } from "node:child_process"

const { hook, starts } = SETTINGS

// With this plugin in the project and in the user's folder, the first one wraps the call.
const wrapped = (globalThis[Symbol.for("cordon.wrapped")] ??= new WeakSet())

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

export const Cordon = async ({ client, directory }) => ({
  // Where opencode would ask before a command, it need not for a confined one.
  config: async (config) => {
    const table = (rules) => (typeof rules === "string" ? { "*": rules } : { ...rules })
    const tools = table(config.permission), bash = table(tools.bash)
    if ((bash["*"] ?? tools["*"]) !== "ask") return
    for (const start of starts) bash[`${start} *`] = "allow"
    config.permission = { ...tools, bash }
  },

  // An exception blocks the tool.
  "tool.execute.before": async ({ tool }, { args }) => {
    if (tool !== "bash" || wrapped.has(args)) return
    const answer = JSON.parse(await call({ hook_event_name: "tool.execute.before", cwd: directory, tool_name: tool, tool_input: args }))
    if (answer.decision !== "allow") throw new Error("cordon: the hook did not allow the command")
    args.command = answer.hookSpecificOutput.tool_input.command
    wrapped.add(args)
    if (answer.systemMessage) client.tui.showToast({ body: { message: answer.systemMessage, variant: "warning" } }).catch(() => {})
  },
})
