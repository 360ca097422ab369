// Package inspect judges the HTTP requests to hosts that have a secret or a request rule.
//
// It decides, and reads no HTTP itself. That is left to a process of its own, cordon-proxy, so that a
// program whose runs need none does not link net/http and crypto/tls. Package httpproxy is that process.
//
//	Inspector                            cordon-proxy
//
//	Start  ── setup ───────────────────▶ makes the CA, and writes the trust stores
//	      ◀── reply ───────────────────
//	Carry  ── link + both sockets ─────▶ ends TLS
//	      ◀── judge ───────────────────  for each request
//	       ── reply ───────────────────▶ a refusal, or the values to put in and to take out
//	      ◀── dial ────────────────────  if it needs another connection to the host
//	       ── reply + socket ──────────▶
//	      ◀── store ───────────────────  the tokens of a renewed login
//	       ── reply ───────────────────▶ their stand-ins
//	      ◀── done ────────────────────  the status, or that the client has gone
//	       ── abort ───────────────────▶ if the run ends first
//	      ◀── closed ──────────────────
package inspect
