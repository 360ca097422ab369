// Builds what the package holds: dist from src, and libexec from the Go code. `npm pack` runs it.
//   node scripts/build.js [tools] [types] [code] [binaries]
import { spawnSync } from "node:child_process"
import { createHash } from "node:crypto"
import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { fileURLToPath } from "node:url"

process.chdir(fileURLToPath(new URL("..", import.meta.url)))
const windows = process.platform === "win32"

function fail(message) {
  console.error(`cordon-sandbox: ${message}`)
  process.exit(1)
}

// Standard output is left to npm, which prints the tarball's name there.
function run(program, args, options) {
  const { status, error } = spawnSync(program, args, { stdio: ["ignore", 2, 2], ...options })
  if (status !== 0) fail(`${program} ${args.join(" ")} failed${error ? `: ${error.message}` : ""}`)
}

function needGo() {
  if (!spawnSync("go", ["version"]).error) return
  const version = /^go (\S+)/m.exec(readFileSync("../../go.mod", "utf8"))[1]
  fail(`the build needs Go on PATH. Install Go ${version} or later from https://go.dev/dl, and try again.`)
}

const steps = {
  tools() {
    const stamp = "node_modules/.cordon-lock"
    const lock = createHash("sha256").update(readFileSync("package-lock.json")).digest("hex")
    if (existsSync(stamp) && readFileSync(stamp, "utf8") === lock) return
    // The flags undo settings that the outer npm hands down.
    const flags = "--ignore-scripts --include=dev --no-dry-run --no-engine-strict --no-audit --no-fund --loglevel=error"
    run("npm", ["ci", "--prefer-offline", ...flags.split(" ")], { shell: windows })
    writeFileSync(stamp, lock)
  },
  types() {
    const generator = "node_modules/openapi-typescript/bin/cli.js"
    run(process.execPath, [generator, "../../docs/openapi.json", "--empty-objects-unknown", "-o", "src/openapi.ts"])
  },
  code() {
    rmSync("dist", { recursive: true, force: true })
    run(process.execPath, ["node_modules/typescript/bin/tsc"])
    copyFileSync("../../LICENSE", "LICENSE")
  },
  binaries() {
    const options = { cwd: "../..", env: { ...process.env, CGO_ENABLED: "0" } }
    const flags = ["-buildvcs=false", "-ldflags=-s -w", "-o", "sdk/typescript/libexec/"]
    run("go", ["build", ...flags, "./cmd/cordon", "./cmd/cordon-full"], options)
    // npm makes the command only if the file that package.json names is there.
    if (windows) copyFileSync("libexec/cordon.exe", "libexec/cordon")
  },
}

if (!existsSync("../../go.mod")) fail("build the package in a whole clone of Cordon, as it needs the Go code.")
const names = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(steps)
if (!names.every((name) => Object.hasOwn(steps, name))) fail(`the steps are: ${Object.keys(steps).join(", ")}`)
if (names.includes("binaries")) needGo()
for (const name of names) steps[name]()
