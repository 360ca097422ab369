// The tools that the adapters offer a model, apart from any framework.
import { CordonError } from "./errors.js"
import type { Sandbox } from "./sandbox.js"
import type { Approver, Grant, Result, RunOptions } from "./types.js"

export interface ToolOptions extends Pick<RunOptions, "sandbox" | "env" | "secrets" | "read_only"> {
  /** The longest that a command may take, unless the policy's limit is lower. Default: 120. */
  timeout_seconds?: number
  /** How much of each stream the model gets. Default: 32 KiB. */
  max_output_bytes?: number
}

export type Input = Record<string, unknown>

export interface ToolSpec {
  description: string
  parameters: { type: "object"; properties: Record<string, object>; required: string[]; additionalProperties: false }
  needsApproval?: (input: Input) => boolean
  /** `approved` says that the framework has a person's yes to this very call. */
  execute(input: Input, call: { signal?: AbortSignal; approved: boolean }): Promise<string>
}

const otherwise = "do without it, or tell the user"
const wording = { ask: "to ask the user for {what}, call request_elevation with run_id {run}", otherwise }
export const wordingWithoutTool = { ask: "to allow {what}, tell the user that run {run} needs an elevation", otherwise }

interface Offer {
  command: string
  entries: string[]
}

/** Each blocked run and the access that it needs. It outlives the tools, which a program may make for each turn. */
const offers = new WeakMap<Sandbox, Map<string, Offer>>()
const maxOffers = 1000

/** A command chooses its paths, so nothing in one may pass for other text. */
function entriesOf(grant: Grant): string[] {
  const escape = (target: string) => target.replace(/[\p{C}\p{Z}",%]/gu, encodeURIComponent)
  return Object.entries(grant).flatMap(([kind, targets]) => targets.map((target) => `${kind} ${escape(target)}`))
}

/** Returns the lines to add to a result's text, and remembers its offer, which repeats any `earlier` grant. */
export function offer(sandbox: Sandbox, result: Result, command: string, earlier: string[] = []): string[] {
  if (!result.elevation) return []
  const entries = [...new Set([...earlier, ...entriesOf(result.elevation)])]
  const known = offers.get(sandbox) ?? new Map<string, Offer>()
  offers.set(sandbox, known.set(result.id, { command, entries }))
  if (known.size > maxOffers) known.delete(known.keys().next().value!)
  return [argumentsNote({ command, entries })]
}

function argumentsNote({ command, entries }: Offer): string {
  return `[its access is "${entries.join(", ")}"]\n[its command is ${JSON.stringify(command)}]`
}

/** A model can lower the timeout, and nothing else. */
export function runOptions(options: ToolOptions, seconds?: unknown): RunOptions {
  const { timeout_seconds: longest = 120, max_output_bytes = 32 << 10 } = options
  const timeout_seconds = typeof seconds === "number" && seconds > 0 ? Math.min(seconds, longest) : longest
  return { ...options, timeout_seconds, max_output_bytes, cap_limits: true, model_text: wording }
}

/** Whether a model can do something about an error. The others are for the program. */
export function isForModel(error: unknown): error is CordonError {
  const kinds = ["refused", "bad_input", "not_found", "conflict", "too_large", "is_directory", "permission_denied"]
  return error instanceof CordonError && kinds.includes(error.kind)
}

function spec(
  description: string,
  properties: Record<string, object>,
  execute: ToolSpec["execute"],
  needsApproval?: ToolSpec["needsApproval"],
): ToolSpec {
  return {
    description,
    parameters: { type: "object", properties, required: Object.keys(properties), additionalProperties: false },
    needsApproval,
    async execute(input, call) {
      try {
        return await execute(input ?? {}, call)
      } catch (error) {
        if (isForModel(error)) return error.text
        throw error
      }
    },
  }
}

const text = (description: string) => ({ type: "string", description })

/** Neither framework checks input against a JSON schema. Cordon refuses an empty field. */
const textOf = (value: unknown) => (typeof value === "string" ? value : "")

export function toolSpecs(sandbox: Sandbox, options: ToolOptions) {
  const render = (result: Result, command: string, earlier?: string[]) =>
    [result.text, ...offer(sandbox, result, command, earlier)].join("\n")
  const offered = (input: Input) => offers.get(sandbox)?.get(textOf(input.run_id))
  // A framework shows a person the call's input, so that must say truly what a yes allows.
  const statesOffer = (input: Input) => {
    const known = offered(input)
    return known !== undefined && known.entries.join(", ") === input.access && known.command === input.command
  }

  const elevate: ToolSpec["execute"] = async (input, { signal, approved }) => {
    const known = offered(input)
    if (known === undefined) return "[refused] no blocked run has that run_id; run the command again"
    const { command, entries } = known
    if (!statesOffer(input)) return `[refused] call request_elevation again, with these\n${argumentsNote(known)}`
    const id = textOf(input.run_id)
    const wasShown = (grant?: Grant) => grant !== undefined && entriesOf(grant).every((one) => entries.includes(one))
    const passOn: Approver = ({ request }) => request?.kind === "retry" && request.run === id && wasShown(request.grant)
    const onApproval = approved && !sandbox.approver ? passOn : undefined
    const result = await sandbox.elevate(id, { reason: textOf(input.reason), model_text: wording, onApproval, signal })
    return render(result, command, entries)
  }

  return {
    run_command: spec(
      "Runs a shell command in a sandbox, in the workspace. The answer says what was blocked and what to do next.",
      { command: text("Shell text, for bash -c") },
      async (input, { signal }) => {
        const command = textOf(input.command)
        return render(await sandbox.run(command, { ...runOptions(options), signal }), command)
      },
    ),
    request_elevation: spec(
      "Asks the user to allow what a run was denied. If they agree, its changes are taken back and it runs again.",
      {
        run_id: text("The blocked run's ID"),
        access: text("The access that the blocked run's answer quoted, exactly"),
        command: text("The command that the blocked run's answer quoted, exactly"),
        reason: text("Why it is needed, for the user"),
      },
      elevate,
      (input) => !sandbox.approver && statesOffer(input ?? {}),
    ),
    list_skills: spec("Lists the skills, each with what it is for.", {}, async (_, { signal }) => {
      const skills = await sandbox.listSkills({ signal })
      return JSON.stringify(skills.map(({ name, description }) => ({ name, description })))
    }),
    load_skill: spec(
      "Returns a skill's instructions and scripts.",
      { skill: text("Its name") },
      async (input, { signal }) => {
        const { instructions, scripts, declared, dir } = await sandbox.getSkill(textOf(input.skill), { signal })
        return JSON.stringify({ instructions, scripts, declared, dir })
      },
    ),
    run_skill_script: spec(
      "Runs a script of a skill that the user has granted.",
      {
        skill: text("Its name"),
        script: text("The script's path in the skill"),
        args: { type: "array", items: { type: "string" } },
      },
      async (input, { signal }) => {
        // A script's limits are those of its grant.
        const placed = {
          ...options,
          timeout_seconds: undefined,
          max_output_bytes: runOptions(options).max_output_bytes,
        }
        const script = { ...placed, args: input.args as string[], model_text: wording, signal }
        const [skill, path] = [textOf(input.skill), textOf(input.script)]
        const command = `${skill}/${path} ${JSON.stringify(input.args ?? [])}`
        return render(await sandbox.runScript(skill, path, script), command)
      },
    ),
  }
}
