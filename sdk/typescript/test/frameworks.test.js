// The real frameworks, with scripted models. Nothing here uses the network.
import assert from "node:assert/strict"
import { existsSync } from "node:fs"
import { text } from "node:stream/consumers"
import { describe, test } from "node:test"

import { Agent, run, setTracingDisabled } from "@openai/agents"
import { assistantMessage, functionCall, modelResponder, ScriptedModel } from "@openai/agents-core/testing"
import { generateText, isStepCount, jsonSchema, tool } from "ai"
import { MockLanguageModelV4 } from "ai/test"
import * as vercel from "cordon-sandbox/ai"
import * as openai from "cordon-sandbox/openai-agents"

import { addSkill, grant, open } from "./helpers.js"

setTracingDisabled(true)

// A driver has a model make one call for each step. A step gets the last answer, and returns a name, an input and
// perhaps an ID. `decide` is the person. It returns the answers, as the model got them.
async function driveOpenAI(sandbox, steps, decide) {
  const answers = []
  const respond = ({ index, request }) => {
    const { output } = request.input.at(-1)
    if (index > 0) answers.push(output.text ?? output.map((one) => one.stdout + one.stderr).join(""))
    if (index === steps.length) return [assistantMessage("done")]
    const [name, input, callId = `call${index}`] = steps[index](answers.at(-1))
    if (name !== "run_command") return [functionCall(name, input, { callId })]
    return [{ type: "shell_call", callId, status: "completed", action: { commands: [input.command] } }]
  }
  const model = new ScriptedModel([...steps, "end"].map(() => modelResponder(respond)))
  const agent = new Agent({ name: "coder", model, tools: openai.cordonTools(sandbox) })
  let result = await run(agent, "go")
  while (result.interruptions.length > 0) {
    const [request] = result.interruptions
    result.state[decide(JSON.parse(request.arguments)) ? "approve" : "reject"](request)
    result = await run(agent, result.state)
  }
  return answers
}

async function driveVercel(sandbox, steps, decide, settings) {
  const answers = []
  let index = 0
  const reply = (unified, part) => ({
    content: [part],
    finishReason: { unified },
    usage: { inputTokens: {}, outputTokens: {} },
    warnings: [],
  })
  const model = new MockLanguageModelV4({
    async doGenerate({ prompt }) {
      const { output } = prompt.at(-1).content.at(-1)
      if (index > 0) answers.push(output.value ?? output.type)
      if (index === steps.length) return reply("stop", { type: "text", text: "done" })
      const [toolName, input, toolCallId = `call${index}`] = steps[index++](answers.at(-1))
      return reply("tool-calls", { type: "tool-call", toolCallId, toolName, input: JSON.stringify(input) })
    },
  })
  const messages = [{ role: "user", content: "go" }]
  for (;;) {
    const tools = vercel.cordonTools(sandbox)
    const telemetry = { isEnabled: false }
    const result = await generateText({ model, messages, tools, telemetry, stopWhen: isStepCount(10), ...settings })
    const request = result.finalStep.content.find((part) => part.type === "tool-approval-request")
    if (!request) return answers
    const response = { type: "tool-approval-response", approvalId: request.approvalId }
    messages.push(...result.responseMessages, {
      role: "tool",
      content: [{ ...response, approved: decide(request.toolCall.input) }],
    })
  }
}

const command = (command) => () => ["run_command", { command }]
const elevation = (changes, id) => (answer) => {
  const run_id = /request_elevation with run_id (\w+)/.exec(answer)[1]
  const access = /its access is "(.*)"/.exec(answer)[1]
  const command = JSON.parse(/its command is (".*")/.exec(answer)[1])
  return ["request_elevation", { run_id, access, command, reason: "for the report", ...changes }, id]
}
const nobody = () => assert.fail("a person was asked")

for (const [name, drive] of Object.entries({ "OpenAI Agents": driveOpenAI, "Vercel AI": driveVercel })) {
  describe(name, () => {
    test("a command, and a denial that says what to do", async (t) => {
      const { sandbox, outside } = open(t)
      const steps = [command("echo hi"), command(`touch ${outside}`), command("")]
      const [plain, denied, refused] = await drive(sandbox, steps, nobody)
      assert.equal(plain.trim(), "hi")
      assert.ok(denied.includes(`[blocked] write ${outside}`), denied)
      assert.match(denied, /call request_elevation with run_id/)
      assert.match(refused, /refused at the arguments gate/)
    })

    test("a skill's script, which the model cannot grant", async (t) => {
      const { sandbox, workspace } = open(t)
      const skill = name.split(" ")[0].toLowerCase()
      addSkill(workspace, skill)
      const greet = () => ["run_skill_script", { skill, script: "scripts/greet.sh", args: ["you"] }]
      const steps = [() => ["list_skills", {}], () => ["load_skill", { skill }], greet]
      const [listed, loaded, refused] = await drive(sandbox, steps, nobody)
      assert.match(listed, /Greets/)
      assert.match(loaded, /Run scripts\/greet.sh/)
      assert.match(refused, /cordon skill grant/)
      await grant(sandbox, skill)
      assert.deepEqual(await drive(sandbox, [greet], nobody), ["hello you"])
    })

    for (const yes of [false, true]) {
      test(`an elevation that the framework's user ${yes ? "approves" : "refuses"}`, async (t) => {
        const { sandbox, outside } = open(t)
        const shown = []
        const decide = ({ access }) => shown.push(access) && yes
        const answers = await drive(sandbox, [command(`touch ${outside} && echo written`), elevation()], decide)
        assert.deepEqual([shown, existsSync(outside), answers[1] === "written"], [[`write ${outside}`], yes, yes])
      })

      test(`an elevation that onApproval ${yes ? "approves" : "refuses"}`, async (t) => {
        const { sandbox, outside } = open(t, { onApproval: () => yes })
        const answers = await drive(sandbox, [command(`touch ${outside} && echo written`), elevation()], nobody)
        assert.match(answers[1], yes ? /^written$/ : /refused at the approval gate/)
        assert.equal(existsSync(outside), yes)
      })
    }

    test("a second elevation shows both grants", async (t) => {
      const { sandbox, outside } = open(t)
      const shown = []
      const steps = [command(`touch ${outside} && touch ${outside}2`), elevation(), elevation()]
      await drive(sandbox, steps, ({ access }) => shown.push(access) > 0)
      assert.deepEqual(shown, [`write ${outside}`, `write ${outside}, write ${outside}2`])
      assert.ok(existsSync(`${outside}2`))
    })

    test("a model can neither misstate the access or the command nor approve", async (t) => {
      const { sandbox, outside } = open(t)
      for (const untrue of [{ access: "read README.md" }, { command: "ls" }]) {
        const steps = [command(`touch ${outside}`), elevation({ ...untrue, approved: true })]
        assert.match((await drive(sandbox, steps, nobody))[1], /^\[refused\]/)
      }
      assert.ok(!existsSync(outside))
    })

    test("a yes does not count for a later call with the same ID", async (t) => {
      const { sandbox, outside } = open(t, { flags: ["--ask-timeout=1s"] })
      const steps = [
        command(`touch ${outside}`),
        elevation({}, "same"),
        command(`touch ${outside}2`),
        elevation({}, "same"),
      ]
      let asked = 0
      await drive(sandbox, steps, () => asked++ === 0).catch((error) => assert.match(error.message, /same/))
      assert.deepEqual([existsSync(outside), existsSync(`${outside}2`)], [true, false])
    })
  })
}

test("Vercel AI: a toolApproval that skips the question approves nothing", async (t) => {
  const { sandbox, outside } = open(t, { flags: ["--ask-timeout=1s"] })
  const steps = [command(`touch ${outside}`), elevation()]
  const answers = await driveVercel(sandbox, steps, nobody, { toolApproval: () => undefined })
  assert.match(answers[1], /refused at the approval gate/)
  assert.ok(!existsSync(outside))
})

test("Vercel AI: a tool gets the session", async (t) => {
  const { sandbox, outside } = open(t)
  const run_command = tool({
    inputSchema: jsonSchema({ type: "object" }),
    execute: ({ command }, { experimental_sandbox }) => experimental_sandbox.run({ command }),
  })
  const settings = { tools: { run_command }, experimental_sandbox: vercel.cordonSession(sandbox) }
  const [plain, denied] = await driveVercel(
    sandbox,
    [command("echo hi; exit 2"), command(`touch ${outside}`)],
    nobody,
    settings,
  )
  assert.deepEqual(plain, { exitCode: 2, stdout: "hi\n", stderr: "" })
  assert.match(denied.stderr, /\[blocked\] write .*\n.*tell the user/)
})

test("Vercel AI: the session's files and processes", async (t) => {
  const { sandbox, outside } = open(t)
  const session = vercel.cordonSession(sandbox)
  await session.writeTextFile({ path: "d/f", content: "a\nb\nc\n" })
  await session.writeFile({ path: "d/g", content: await session.readFile({ path: "d/f" }) })
  assert.equal(await session.readTextFile({ path: "d/g", startLine: 2, endLine: 2 }), "b")
  await session.run({ command: "ln -s f link", workingDirectory: "d" })
  assert.deepEqual(await session.stat({ path: "d/link" }), { type: "file", size: 6 })
  assert.deepEqual((await session.listDirectory({ path: "d" })).at(-1), { name: "link", type: "symlink" })
  await assert.rejects(session.deleteFile({ path: "d" }), { kind: "is_directory" })
  assert.equal(await session.deleteFile({ path: "d/f" }), true)
  const missing = ["deleteFile", "stat", "readBinaryFile", "listDirectory"].map((name) =>
    session[name]({ path: "d/f" }),
  )
  assert.deepEqual(await Promise.all(missing), [false, null, null, null])
  const cut = await session.run({ command: "echo 123456", maxOutputLength: 3 })
  assert.deepEqual([cut.stdout, cut.stdoutLength], ["123", 7])

  const child = await session.spawn({ command: `cat; touch ${outside}`, stdin: true })
  await ReadableStream.from([Buffer.from("in")]).pipeTo(child.stdin)
  assert.deepEqual([await text(child.stdout), await child.wait()], ["in", { exitCode: 1 }])
  assert.match(await text(child.stderr), /\[blocked\] write/)
  await child.kill()
})

test("Vercel AI: a session that keeps commands from the workspace keeps its file methods from it too", async (t) => {
  const { sandbox, workspace } = open(t)
  await vercel.cordonSession(sandbox).writeTextFile({ path: "kept", content: "x" })
  for (const option of ["read_only", "preview", "scratch"]) {
    const session = vercel.cordonSession(sandbox, { [option]: true })
    await assert.rejects(session.writeTextFile({ path: "new", content: "x" }), /read-only/)
    await assert.rejects(session.deleteFile({ path: "kept" }), /read-only/)
  }
  assert.deepEqual([existsSync(`${workspace}/kept`), existsSync(`${workspace}/new`)], [true, false])
})
