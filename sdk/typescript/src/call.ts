// Connects a call to the program's callbacks and AbortSignal.
import type { Call, Listener, Request, Transport } from "./transport.js"
import type { Approval, CallOptions, RunOptions } from "./types.js"

export type Hooks = Pick<CallOptions, "signal" | "onApproval"> & Pick<RunOptions, "onDenial">

/** An abort, or a callback that throws, cancels the call. It rejects with that reason once the command has ended. */
export function begin(transport: Transport, request: Request, hooks: Hooks, listener: Listener = {}): Call {
  const { signal, onApproval, onDenial } = hooks
  signal?.throwIfAborted()
  const reasons: unknown[] = []
  const questions = new Map<string, AbortController>()

  const stop = (reason: unknown) => {
    reasons.push(reason)
    call.cancel()
  }
  const ask = async (approval: Approval) => {
    const question = new AbortController()
    questions.set(approval.id, question)
    try {
      const given = await onApproval?.(approval, { signal: question.signal })
      const { approved, exact, for_seconds } = typeof given === "object" && given ? given : { approved: given }
      call.answer({ id: approval.id, approved: approved === true, exact, for_seconds })
    } catch (error) {
      if (!question.signal.aborted) stop(error)
    }
    questions.delete(approval.id)
  }
  const call = transport.start(request, {
    ...listener,
    approval: (approval) => void ask(approval),
    withdrawn: (id) => questions.get(id)?.abort(),
    denial: onDenial && ((denial) => void new Promise((resolve) => resolve(onDenial(denial))).catch(stop)),
  })

  const onAbort = () => stop(signal?.reason)
  signal?.addEventListener("abort", onAbort, { once: true })
  const result = call.result.finally(() => {
    signal?.removeEventListener("abort", onAbort)
    for (const question of questions.values()) question.abort()
    if (reasons.length > 0) throw reasons[0]
  })
  return { ...call, result }
}
