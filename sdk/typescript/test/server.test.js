import assert from "node:assert/strict"
import { spawn } from "node:child_process"
import { randomBytes } from "node:crypto"
import { once } from "node:events"
import { buffer } from "node:stream/consumers"
import { after, test } from "node:test"

import { ConnectionLostError, RefusedError, Sandbox } from "cordon-sandbox"

import { cordon, exec, folder } from "./helpers.js"

const place = { cwd: folder(), env: { ...process.env, CORDON_HOME: `${folder()}/state` } }
const tokenFor = async (role) =>
  (await exec(cordon, ["token", "create", "--tenant=acme", `--role=${role}`], place)).stdout
const token = await tokenFor("agent")
const server = spawn(cordon, ["serve", "--listen", "127.0.0.1:0"], place)
after(() => server.kill())
const url = await new Promise((resolve, reject) => {
  server.on("exit", reject)
  server.stderr.on("data", (data) =>
    String(data)
      .match(/http:\/\/127\.0\.0\.1:\d+/)
      ?.forEach(resolve),
  )
})
const sandbox = new Sandbox({ url, token, workspace: "app", env: { A: "1" } })

test("runs, files and undo work in the named workspace", async () => {
  const data = randomBytes(100_000)
  await sandbox.writeFile("a b/c?#%", data)
  assert.ok(data.equals(await sandbox.readFile("a b/c?#%")))
  const result = await sandbox.run("cat; echo $A; ls; touch new", { stdin: Buffer.from("in ") })
  assert.equal(result.stdout, "in 1\na b\n")
  assert.deepEqual(
    (await sandbox.diff({ since: result })).map((change) => change.path),
    ["new"],
  )
  await new Sandbox({ url, token: await tokenFor("approver") }).undo(result)
  await sandbox.deleteFile("a b/c?#%")
  assert.deepEqual(
    (await sandbox.listFiles()).map((file) => file.path),
    ["a b"],
  )
  await assert.rejects(sandbox.readFile("new"), { kind: "not_found" })
  assert.deepEqual(await new Sandbox({ url, token }).listFiles(), [])
})

test("spawn loses nothing, and kill gives a result", async () => {
  const child = sandbox.spawn("head -c 6000000 /dev/zero | tr '\\0' '\\377'")
  assert.ok(Buffer.alloc(6_000_000, 255).equals(await buffer(child.stdout)))
  assert.equal((await child.wait()).exit_code, 0)
  const unread = sandbox.spawn("yes")
  await once(unread.stdout, "readable")
  unread.kill()
  assert.equal((await unread.wait()).status, "canceled")
  await assert.rejects(sandbox.run("sleep 100", { signal: AbortSignal.timeout(100) }), { name: "TimeoutError" })
})

test("sandboxes and secrets are the server's", async () => {
  await sandbox.startSandbox("dev")
  const secret = { value: "fake-secret-for-tests-0123", hosts: ["api.example.com:443"] }
  await assert.rejects(sandbox.putSecret("API_KEY", secret), RefusedError)
  await new Sandbox({ url, token: await tokenFor("approver") }).putSecret("API_KEY", secret)
  const { stdout } = await sandbox.run("echo $API_KEY", { sandbox: "dev", secrets: ["API_KEY"] })
  assert.ok(stdout.trim() && !stdout.includes(secret.value))
  await sandbox.stopSandbox("dev")
  assert.deepEqual([await sandbox.listSandboxes(), await sandbox.listSkills()], [[], []])
})

test("a skill runs once it is granted, and an elevation waits for the server's approver", async () => {
  const approver = (await tokenFor("approver")).trim()
  const api = async (method, path, body) => {
    const headers = { authorization: `Bearer ${approver}` }
    const response = await fetch(`${url}/v1/${path}`, { method, headers, body: JSON.stringify(body) })
    assert.ok(response.ok, await response.clone().text())
    return response.json()
  }
  const files = { "SKILL.md": "---\nname: greeter\ndescription: Greets.\n---\n", "greet.sh": "echo hello $1" }
  await api("PUT", "skills/greeter", { files: Object.entries(files).map(([path, text]) => ({ path, text })) })
  await assert.rejects(sandbox.runScript("greeter", "greet.sh"), { gate: "grant" })
  const granting = new Sandbox({ url, token: approver })
  const { digest } = await granting.reviewSkill("greeter")
  await granting.grantSkill("greeter", { digest })
  assert.equal((await sandbox.runScript("greeter", "greet.sh", { args: ["you"] })).stdout, "hello you\n")

  const seen = []
  const denied = await sandbox.run("echo x >.envrc", { model_text: {}, onDenial: (denial) => seen.push(denial.rule) })
  assert.deepEqual(seen, ["protected"])
  assert.match(denied.text, /\[blocked\]/)
  const elevated = sandbox.elevate(denied, { reason: "for the test" })
  let waiting
  while (!waiting?.length) waiting = await api("GET", "approvals")
  await api("POST", `approvals/${waiting[0].id}/approve`, {})
  assert.equal((await elevated).exit_code, 0)
})

test("what a server cannot do is refused, and not ignored", async () => {
  assert.throws(() => new Sandbox({ url, token, mode: "read-only" }), RefusedError)
  assert.throws(() => new Sandbox({ url: undefined, token }), RefusedError)
  await assert.rejects(sandbox.run("true", { allow_host: ["example.com"] }), RefusedError)
  await assert.rejects(sandbox.run("true", { onApproval: () => true }), RefusedError)
  await assert.rejects(new Sandbox({ url, token: "wrong" }).run("true"), { kind: "unauthorized" })
})

test("a server that dies is a typed error", async () => {
  const child = sandbox.spawn("echo up; sleep 100")
  await once(child.stdout, "data")
  server.kill("SIGKILL")
  await assert.rejects(child.wait(), ConnectionLostError)
})
