// Drives cordon mcp with the official TypeScript SDK: node drive.mjs PACKAGE REVISION stdio|http CORDON
import assert from "node:assert/strict";
import { spawn, spawnSync, execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const [pkg, revision, transportName, cordon] = process.argv.slice(2);
const { HOME, OUT } = process.env;
const token = "fake-bearer-token-for-tests";
const v1 = pkg === "sdk";
const load = async (...paths) => Object.assign({}, ...(await Promise.all(paths.map((path) => import(`@modelcontextprotocol/${path}`)))));
const { Client, StdioClientTransport, StreamableHTTPClientTransport, ElicitRequestSchema } = v1
  ? await load("sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js", "sdk/types.js")
  : await load("client", "client/stdio");

// The test interrupts a run that hangs, and the server must go too.
process.on("SIGINT", () => process.exit(1));

let server, url;
if (transportName === "http") {
  server = spawn(cordon, ["mcp", "--listen", "127.0.0.1:0"], { env: { ...process.env, CORDON_MCP_TOKEN: token }, stdio: ["ignore", "inherit", "pipe"] });
  process.on("exit", () => server.kill());
  const [line] = await once(createInterface(server.stderr), "line");
  url = new URL(line.split(" ").at(-1));
}

// connect returns a client that can ask if it is given a person.
async function connect(person) {
  const options = { capabilities: person ? { elicitation: { form: {} } } : {} };
  if (!v1) Object.assign(options, revision >= "2026" ? { versionNegotiation: { mode: { pin: revision } } } : { supportedProtocolVersions: [revision] });
  const client = new Client({ name: "typescript", version: "1" }, options);
  if (person) client.setRequestHandler(v1 ? ElicitRequestSchema : "elicitation/create", (request) => person(request.params));
  await client.connect(url
    ? new StreamableHTTPClientTransport(url, { requestInit: { headers: { Authorization: `Bearer ${token}` } } })
    : new StdioClientTransport({ command: cordon, args: ["mcp"], env: process.env }));
  if (!v1) assert.equal(client.getNegotiatedProtocolVersion(), revision);
  // From here on the client holds each result to its tool's output schema.
  assert.equal((await client.listTools()).tools.length, 18);
  const call = async (name, args, more) => {
    const result = await client.callTool({ name, arguments: args }, ...(v1 ? [undefined, more] : [more]));
    assert.equal(Boolean(result.isError), "error" in result.structuredContent);
    return { ...result.structuredContent, text: result.content[0].text };
  };
  return { call, run: (command, more) => call("run_command", { command, ...more }), close: () => client.close() };
}

async function until(happened) {
  while (!(await happened())) await sleep(20);
}

let answer, shown;
const c = await connect((form) => ((shown = form.message), answer));

// A confined command, a denial and a refusal.
assert.equal((await c.run("echo made >made; cat made")).stdout, "made\n");
const denied = await c.run("echo ran >>~/out/f");
assert.deepEqual(denied.elevation, { write: [`${OUT}/f`] });
assert.match(denied.text, /request_elevation/);
assert.equal((await c.run("true", { dir: OUT })).error.gate, "arguments");
assert.ok((await c.run("head -c 1M /dev/zero; head -c 1M /dev/zero >&2")).truncated);
await assert.rejects(c.run("x".repeat(5 << 20)), /4 MiB/);

// Only an explicit yes runs it, and only once.
const elevation = { run_id: denied.id, reason: "to save it" };
for (answer of [{ action: "decline" }, { action: "accept" }, { action: "accept", content: {} }, { action: "accept", content: { approve: false } }]) {
  assert.equal((await c.call("request_elevation", elevation)).error.gate, "approval");
  assert.ok(!existsSync(`${OUT}/f`) && shown.includes(`write ${OUT}/f`));
}
answer = { action: "accept", content: { approve: true } };
assert.equal((await c.call("request_elevation", elevation)).exit_code, 0);
assert.equal((await c.call("request_elevation", elevation)).error.gate, "grant");
assert.equal(readFileSync(`${OUT}/f`, "utf8"), "ran\n");

// A client that cannot ask.
const plain = await connect();
const waits = { run_id: (await plain.run("echo ran >>~/out/g")).id, reason: "to save it" };
const { request_id } = await plain.call("request_elevation", waits);
assert.ok(!existsSync(`${OUT}/g`));
execFileSync(cordon, ["approve", request_id]);
assert.equal((await plain.call("request_elevation", waits)).exit_code, 0);
assert.equal(readFileSync(`${OUT}/g`, "utf8"), "ran\n");
await plain.close();

// Progress and cancellation.
const sleeper = `(exec -a ${HOME}/sleeper sleep 3000)`;
const sleeping = () => spawnSync("pgrep", ["-f", `^${HOME}/sleeper`]).status === 0;
const abort = new AbortController();
let progressed = false;
const canceled = assert.rejects(c.call("run_command", { command: sleeper }, { signal: abort.signal, onprogress: () => (progressed = true) }));
await until(() => progressed && sleeping());
abort.abort();
await canceled;
await until(() => !sleeping());

// Logs and skills.
assert.equal((await c.call("read_log_file", { run_id: denied.id, path: "made" })).tail, "made\n");
assert.equal((await c.call("list_skills", {})).skills[0].name, "demo");
assert.deepEqual((await c.call("load_skill", { skill: "demo" })).scripts, ["scripts/show.sh"]);
assert.match((await c.call("read_skill_resource", { skill: "demo", path: "scripts/show.sh" })).content, /echo/);
assert.equal((await c.call("run_skill_script", { skill: "demo", script: "show.sh", args: { z: 1, a: "b" } })).stdout, "--z 1 --a b\n");

// A sandbox, and a run in the background.
assert.equal((await c.call("start_sandbox", { name: "dev" })).name, "dev");
const { id } = await c.run(`echo kept >/tmp/f; echo up; ${sleeper}`, { sandbox: "dev", background: true });
await until(async () => (await c.call("read_background", { run_id: id })).output === "up\n");
assert.equal((await c.run("cat /tmp/f", { sandbox: "dev" })).stdout, "kept\n");
assert.deepEqual((await c.call("list_sandboxes", {})).sandboxes[0].runs, [id]);
assert.equal((await c.call("stop_background", { run_id: id })).result.status, "canceled");
assert.equal((await c.call("stop_sandbox", { name: "dev" })).stopped, "dev");

await c.close();
if (server) {
  server.kill();
  assert.deepEqual(await once(server, "exit"), [0, null]);
}
