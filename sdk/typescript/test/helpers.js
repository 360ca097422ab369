// scripts/sdk-typescript runs the tests against the installed package, with a throw-away HOME.
import assert from "node:assert/strict"
import { execFile } from "node:child_process"
import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs"
import { homedir } from "node:os"
import { fileURLToPath } from "node:url"
import { promisify } from "node:util"

import { Sandbox } from "cordon-sandbox"

assert.match(homedir(), /cordon-typescript/, "run the tests with scripts/sdk-typescript test")

export const app = fileURLToPath(new URL("..", import.meta.url)).replace(/\/$/, "")
export const cordon = `${app}/node_modules/.bin/cordon`
export const exec = promisify(execFile)
export const folder = () => mkdtempSync(`${homedir()}/folder-`)

export function open(t, options) {
  const workspace = options?.workspace ?? folder()
  const sandbox = new Sandbox({ workspace, ...options })
  t.after(() => sandbox.close())
  return { sandbox, workspace, outside: `${folder()}/report` }
}

export function addSkill(workspace, name) {
  const dir = `${workspace}/.agents/skills/${name}`
  mkdirSync(`${dir}/scripts`, { recursive: true })
  writeFileSync(`${dir}/SKILL.md`, `---\nname: ${name}\ndescription: Greets.\n---\nRun scripts/greet.sh.\n`)
  writeFileSync(`${dir}/scripts/greet.sh`, '#!/bin/sh\necho "hello $*"\n', { mode: 0o755 })
}

export async function grant(sandbox, name) {
  const { digest } = await sandbox.reviewSkill(name)
  await sandbox.grantSkill(name, { digest, onApproval: () => true })
}

export function script(text) {
  const path = `${folder()}/cordon`
  writeFileSync(path, `#!/bin/sh\n${text}\n`, { mode: 0o755 })
  return path
}
