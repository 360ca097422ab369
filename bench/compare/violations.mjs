// Runs shell text through sandbox-runtime's library, and writes its violations to a file.
// Its command line leaves the violation monitor off.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync, writeFileSync } from 'node:fs'
import { setTimeout } from 'node:timers/promises'

const [library, settings, report, script] = process.argv.slice(2)
const { SandboxManager: manager } = await import(library)

await manager.initialize(JSON.parse(readFileSync(settings, 'utf8')), undefined, true)
const [code] = await once(spawn(await manager.wrapWithSandbox(script), { shell: true, stdio: 'inherit' }), 'close')
await setTimeout(100) // events arrive over a socket, and can come after the exit
writeFileSync(report, manager.getSandboxViolationStore().getViolations().map(v => v.line).join('\n'))
manager.cleanupAfterCommand()
await manager.reset()
process.exit(code ?? 1)
