// A program for OpenSandbox's JavaScript SDK. The address and the key come from the SDK's own variables.
import assert from "node:assert/strict";
import { Sandbox, SandboxManager } from "@alibaba-group/opensandbox";

const text = (messages) => messages.map((m) => m.text).join("");
const refused = (promise, statusCode, message) => assert.rejects(promise, { statusCode, message });

await refused(Sandbox.create({ image: "nope" }), 400, /no policy for the image "nope"/);
await refused(Sandbox.create({ image: "base", connectionConfig: { apiKey: "wrong" } }), 401, /API key/);
await refused(Sandbox.create({ image: "base", volumes: [{ name: "v", host: { path: "/v" }, mountPath: "/v" }] }), 501, /volumes/);

const box = await Sandbox.create({ image: "base", env: { A: "a" }, metadata: { team: "js" }, networkPolicy: { egress: [] } });
const { commands, files } = box;
assert.equal((await box.getInfo()).status.state, "Running");
assert.ok((await box.renew(3600)).expiresAt > Date.now());
assert.equal((await box.getEgressPolicy()).defaultAction, "deny");

const manager = SandboxManager.create();
assert.deepEqual((await manager.listSandboxInfos({ metadata: { team: "js" }, states: ["Running"] })).items.map((s) => s.id), [box.id]);
assert.equal((await manager.listSandboxInfos({ metadata: { team: "go" } })).items.length, 0);

await files.createDirectories([{ path: "/tmp/d", mode: 750 }]);
async function* pieces() {
  yield Uint8Array.of(0, 255);
  yield Uint8Array.of(10);
}
await files.writeFiles([{ path: "/tmp/d/a.txt", data: "one\ntwo\n", mode: 640 }, { path: "/workspace/b.bin", data: pieces() }]);
assert.deepEqual([...(await files.readBytes("b.bin"))], [0, 255, 10]);
assert.equal(await files.readFile("/tmp/d/a.txt", { range: "bytes=4-6" }), "two");
assert.deepEqual(await files.replaceContentsDetailed([{ path: "/tmp/d/a.txt", oldContent: "two", newContent: "2" }]), [{ path: "/tmp/d/a.txt", replacedCount: 1 }]);
await files.moveFiles([{ src: "/tmp/d/a.txt", dest: "/tmp/d/c.txt" }]);
await files.setPermissions([{ path: "/tmp/d/c.txt", mode: 600 }]);
assert.equal((await files.getFileInfo(["/tmp/d/c.txt"]))["/tmp/d/c.txt"].mode, 600);
assert.deepEqual((await files.search({ path: "/tmp", pattern: "*.txt" })).map((f) => f.path), ["/tmp/d/c.txt"]);
assert.deepEqual((await files.listDirectory({ path: "/workspace" })).map((f) => f.path), ["/workspace/b.bin"]);

let run = await commands.run("cat c.txt; echo $A$B >&2", { workingDirectory: "/tmp/d", envs: { B: "b" } });
assert.deepEqual([text(run.logs.stdout), text(run.logs.stderr), run.exitCode], ["one\n2\n", "ab\n", 0]);
assert.equal((await commands.run("exit 3")).exitCode, 3);
assert.match((await commands.run("sleep 600", { timeoutSeconds: 0.1 })).error.traceback.join(), /timed out/);
assert.match(text((await commands.run("echo x >/workspace/.envrc; true")).logs.stderr), /cordon: denied: write .*\.envrc \(protected\)/);
await assert.rejects(files.writeFiles([{ path: ".envrc", data: "x" }]), { statusCode: 403, rawBody: /protected/ });

run = await commands.run("echo up; sleep 600", { background: true });
while ((await commands.getBackgroundCommandLogs(run.id)).content !== "up\n");
assert.equal((await commands.getCommandStatus(run.id)).running, true);
await commands.interrupt(run.id);
assert.equal((await commands.getCommandStatus(run.id)).running, false);

await files.deleteFiles(["b.bin"]);
await files.deleteDirectories(["/tmp/d"]);
await refused(files.getFileInfo(["b.bin"]), 404, /No such file/);
await refused(files.listDirectory({ path: "/tmp/d" }), 404, /No such file/);

await refused(box.pause(), 501, /does not support POST .*pause/);
await refused(commands.createSession(), 501, /does not support POST "\/session"/);
await refused(box.getEndpoint(8000), 501, /port "8000"/);

const again = await Sandbox.connect({ sandboxId: box.id, connectionConfig: { useServerProxy: true } });
assert.equal((await again.commands.run("true")).exitCode, 0);
await box.kill();
await refused(again.commands.run("true"), 404, /no sandbox/);
await Promise.all([box.close(), again.close(), manager.close()]);
console.log("done");
