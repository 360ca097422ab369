import assert from "node:assert/strict"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { existsSync, readFileSync, writeFileSync } from "node:fs"
import { createServer } from "node:http"
import { buffer, text } from "node:stream/consumers"
import { test } from "node:test"

import { CannotConfineError, ConnectionLostError, RefusedError, Sandbox, VersionMismatchError } from "cordon-sandbox"

import { addSkill, app, cordon, exec, folder, grant, open, script } from "./helpers.js"

const node = (code, options) => exec(process.execPath, ["--input-type=module", "-e", code], { cwd: app, ...options })

test("the example runs, and an open Sandbox does not keep Node alive", async () => {
  writeFileSync(`${app}/Makefile`, ".PHONY: test\ntest:\n\t@echo passed\n")
  const { stdout, stderr } = await node(`import { Sandbox } from "cordon-sandbox"
    new Sandbox()
    console.log((await new Sandbox().run("make test")).stdout)
    const closed = new Sandbox()
    await closed.run("true")
    await closed.close()
    console.log("closed")`)
  assert.deepEqual([stdout, stderr], ["passed\n\nclosed\n", ""])
})

test("a command cannot change the package in its workspace", async (t) => {
  const { sandbox } = open(t, { workspace: app })
  const pkg = "node_modules/cordon-sandbox"
  const before = readFileSync(`${app}/${pkg}/dist/launch.js`)
  for (const command of [
    `echo >>${pkg}/dist/launch.js`,
    `touch ${pkg}/dist/package.json`,
    `rm ${pkg}/libexec/cordon-full`,
    `mv ${pkg} node_modules/other`,
    "mv node_modules other",
    "ln -sf /bin/true node_modules/.bin/cordon",
  ]) {
    const result = await sandbox.run(command)
    assert.ok(result.exit_code !== 0 && result.restricted && !result.elevation, JSON.stringify([command, result]))
  }
  await assert.rejects(exec(cordon, ["run", "-c", `echo >>${pkg}/dist/launch.js`], { cwd: app }))
  assert.deepEqual(readFileSync(`${app}/${pkg}/dist/launch.js`), before)
  const control = await sandbox.run("mkdir node_modules/new && ln -s ../new/cli node_modules/.bin/new")
  assert.deepEqual([control.exit_code, control.denials], [0, []])
})

test("results carry output, status and denials", async (t) => {
  const { sandbox, outside } = open(t, { env: { A: "1" } })
  const result = await sandbox.run(["sh", "-c", 'cat; echo "$A$B\u2028" >&2; exit 3'], { stdin: "é", env: { B: "2" } })
  assert.deepEqual([result.stdout, result.stderr, result.exit_code], ["é", "12\u2028\n", 3])
  assert.equal((await sandbox.run("sleep 100", { timeout_seconds: 0.1 })).status, "timed_out")
  const seen = []
  const denied = await sandbox.run(`touch ${outside}; sleep 0.5`, { onDenial: (denial) => seen.push(denial.target) })
  assert.deepEqual([denied.denials[0].op, denied.elevation, seen], ["write", { write: [outside] }, [outside]])
  const allowed = await sandbox.run(`touch ${outside}`, { allow_write: [outside.replace(/\/report$/, "")] })
  assert.equal(allowed.exit_code, 0)
})

test("cap_limits cannot raise the policy's limits", async (t) => {
  const { sandbox } = open(t, { timeout_seconds: 0.2 })
  assert.equal((await sandbox.run("sleep 0.4", { timeout_seconds: 60 })).status, "exited")
  assert.equal((await sandbox.run("sleep 30", { timeout_seconds: 60, cap_limits: true })).status, "timed_out")
})

test("bad input is refused, and the Sandbox goes on", async (t) => {
  const { sandbox } = open(t)
  assert.throws(() => new Sandbox({ readOnly: true }), RefusedError)
  assert.throws(() => new Sandbox({ binary: "cordon" }), /absolute/)
  await assert.rejects(sandbox.run("true", { timeoutSeconds: 1 }), { kind: "bad_input", message: /timeoutSeconds/ })
  await assert.rejects(sandbox.run("true", { timeout_seconds: NaN }), { kind: "bad_input" })
  await assert.rejects(sandbox.run(""), { name: "RefusedError", gate: "arguments" })
  await assert.rejects(sandbox.run(7), RefusedError)
  await assert.rejects(open(t, { mode: "open" }).sandbox.run("true"), RefusedError)
  assert.equal((await sandbox.run("true")).exit_code, 0)
  await sandbox[Symbol.asyncDispose]()
  await assert.rejects(sandbox.run("true"), { kind: "closed" })
})

test("only a plain yes approves", async (t) => {
  const { sandbox, outside } = open(t)
  const elevate = async (onApproval) => sandbox.elevate(await sandbox.run(`echo x >${outside}`), { onApproval })
  for (const answer of [false, "no", undefined, { approved: "yes" }]) {
    await assert.rejects(
      elevate(() => answer),
      { name: "RefusedError", gate: "approval" },
    )
  }
  await assert.rejects(
    elevate(() => Promise.reject(new Error("no terminal"))),
    /no terminal/,
  )
  assert.ok(!existsSync(outside))
  assert.equal((await elevate((approval) => approval.text.includes("report"))).exit_code, 0)
  assert.ok(existsSync(outside))
})

test("with ask, a blocked call waits for the callback", async (t) => {
  const { sandbox, outside } = open(t, { onApproval: ({ request }) => request.kind === "continue" })
  const result = await sandbox.run(`echo x >${outside}`, { ask: true })
  assert.deepEqual([result.exit_code, readFileSync(outside, "utf8")], [0, "x\n"])
})

test("spawn carries exact bytes both ways, and a full stream holds up no other call", async (t) => {
  const { sandbox } = open(t)
  const data = randomBytes(6 << 20)
  const child = sandbox.spawn("cat; touch done", { open_input: true })
  child.stdin.end(data)
  await once(child.stdout, "readable")
  assert.equal((await sandbox.run("test -e done")).exit_code, 1)
  assert.ok(data.equals(await buffer(child.stdout)))
  assert.equal((await child.wait()).id, await child.id)
})

test("a signal, kill and an abort each end a command", async (t) => {
  const { sandbox } = open(t)
  const trapping = sandbox.spawn("trap 'exit 7' TERM; echo up; sleep 100 & wait")
  await once(trapping.stdout, "data")
  trapping.kill("SIGTERM")
  assert.equal((await trapping.wait()).exit_code, 7)

  const unread = sandbox.spawn("yes")
  await once(unread.stdout, "readable")
  unread.kill()
  assert.equal((await unread.wait()).status, "canceled")

  await assert.rejects(sandbox.run("sleep 100", { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" })
  await assert.rejects(sandbox.run("touch ran", { signal: AbortSignal.abort() }), { name: "AbortError" })
  assert.deepEqual(await sandbox.listFiles(), [])
})

test("files move both ways, under the policy", async (t) => {
  const { sandbox, outside } = open(t)
  const data = randomBytes(3 << 20)
  assert.equal((await sandbox.writeFile("a b/c", data, { mode: 0o600 })).mode, "0600")
  assert.ok(data.equals(await sandbox.readFile("a b/c")))
  assert.equal((await sandbox.writeFile("a b/c", "")).size, 0)
  assert.deepEqual(
    (await sandbox.listFiles("a b")).map((file) => file.path),
    ["a b/c"],
  )
  await sandbox.deleteFile("a b/c")
  await assert.rejects(sandbox.readFile("a b/c"), { kind: "not_found" })
  await assert.rejects(sandbox.writeFile(outside, data), RefusedError)
})

test("changes can be seen, undone and previewed", async (t) => {
  const { sandbox, workspace } = open(t)
  const first = await sandbox.run("echo 1 >a")
  await sandbox.run("echo 2 >b")
  assert.deepEqual(
    (await sandbox.diff(first)).map((change) => change.path),
    ["a"],
  )
  await sandbox.undo({ since: first })
  const preview = await sandbox.run("echo 3 >c", { preview: true })
  assert.deepEqual(await sandbox.listFiles(), [])
  await sandbox.apply(preview)
  assert.ok(existsSync(`${workspace}/c`))
})

test("a lasting sandbox keeps processes", async (t) => {
  const { sandbox } = open(t)
  await sandbox.startSandbox("dev")
  const result = await sandbox.run("sleep 100 >/dev/null 2>&1 &", { sandbox: "dev" })
  assert.equal((await sandbox.getBackground(result)).running, true)
  assert.equal((await sandbox.stopBackground(result)).running, false)
  assert.deepEqual(
    (await sandbox.listSandboxes()).map(({ name }) => name),
    ["dev"],
  )
  await sandbox.stopSandbox("dev")
  assert.deepEqual(await sandbox.listSandboxes(), [])
})

test("a secret reaches its host, and not the command", async (t) => {
  const heard = []
  const server = createServer((request, response) => response.end(void heard.push(request.headers.authorization)))
  await once(server.listen(0, "127.0.0.1"), "listening")
  t.after(() => server.close())
  const host = `localhost:${server.address().port}`
  const value = "fake-secret-for-tests-0123"
  const { sandbox } = open(t, { secret: [`API_KEY@${host}`], secret_values: { API_KEY: value } })
  const result = await sandbox.run(`echo $API_KEY; curl -sS -H "Authorization: Bearer $API_KEY" http://${host}/`)
  assert.deepEqual(heard, [`Bearer ${value}`], result.stderr)
  assert.ok(result.stdout.trim() && !result.stdout.includes(value))
})

test("a skill's script runs once it is granted", async (t) => {
  const { sandbox, workspace } = open(t)
  addSkill(workspace, "greeter")
  assert.deepEqual(
    (await sandbox.listSkills()).map(({ name }) => name),
    ["greeter"],
  )
  assert.ok((await sandbox.listSkillFiles("greeter")).includes("scripts/greet.sh"))
  assert.match(String(await sandbox.readSkillFile("greeter", "scripts/greet.sh")), /hello/)
  await assert.rejects(sandbox.runScript("greeter", "scripts/greet.sh"), { gate: "grant" })
  await grant(sandbox, "greeter")
  assert.equal((await sandbox.runScript("greeter", "scripts/greet.sh", { args: ["you"] })).stdout, "hello you\n")
})

test("a crash is a typed error, and nothing runs again", async (t) => {
  const notes = folder()
  const { sandbox, workspace } = open(t, { binary: script(`echo $$ >>${notes}/pids; exec ${cordon} "$@"`) })
  const child = sandbox.spawn("echo ran >>count; echo up; sleep 100", { open_input: true })
  sandbox.spawn("sleep 100") // which nobody waits for
  await once(child.stdout, "data")
  const pids = readFileSync(`${notes}/pids`, "utf8")
  process.kill(Number(pids), "SIGKILL")
  await assert.rejects(child.wait(), ConnectionLostError)
  child.stdin.end("late")
  assert.equal(await text(child.stderr), "")
  await assert.rejects(sandbox.run("echo ran >>count"), ConnectionLostError)
  assert.deepEqual([readFileSync(`${workspace}/count`, "utf8"), readFileSync(`${notes}/pids`, "utf8")], ["ran\n", pids])
})

test("another version is sent no command", async (t) => {
  const heard = `${folder()}/heard`
  for (const body of [
    `exec ${cordon} rpc --protocol 2`,
    `echo 'cordon: unknown command "rpc"' >&2; exit 125`,
    "echo Usage",
    `echo '{"id":0,"event":"hello","data":{"protocol":2}}'; cat >${heard}`,
  ]) {
    const { sandbox } = open(t, { binary: script(body) })
    await assert.rejects(sandbox.run("true"), VersionMismatchError)
    await sandbox.close()
  }
  assert.equal(readFileSync(heard, "utf8"), "")
  await assert.rejects(open(t, { binary: `${folder()}/missing` }).sandbox.run("true"), { kind: "unavailable" })
})

test("a host that cannot confine runs nothing", async (t) => {
  const workspace = folder()
  // Cordon cannot build a boundary inside its own.
  const binary = script(`cd ${workspace}; exec ${cordon} run --env CORDON_HOME=/tmp/inner -- ${cordon} "$@"`)
  await assert.rejects(open(t, { workspace, binary }).sandbox.run("touch ran"), CannotConfineError)
  assert.ok(!existsSync(`${workspace}/ran`))
})
