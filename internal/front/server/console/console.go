// Package console serves the page on which a person answers requests and reads the history.
// Its files hold nothing of any tenant. The page gets all that from the API, as any client does.
package console

import (
	"bytes"
	"embed"
	"net/http"
	"path"
)

//go:embed index.html assets
var files embed.FS

// The patterns that [Serve] answers, for an [http.ServeMux].
const (
	Page   = "GET /{$}"
	Assets = "GET /assets/{name}"
)

// With no Trusted Types policy allowed, the page has no way to turn a string into markup or script.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Serve answers with one of the console's files. A personal page signs in by a link, and not by a token.
func Serve(w http.ResponseWriter, r *http.Request, personal bool) {
	name := "index.html"
	if asset := r.PathValue("name"); asset != "" {
		name = "assets/" + asset
	}
	content, err := files.ReadFile(name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	if personal && name == "index.html" {
		content = bytes.Replace(content, []byte("<html "), []byte("<html data-personal "), 1)
	}
	header := w.Header()
	header.Set("Content-Type", mediaType(name))
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	_, _ = w.Write(content) // the client may have gone
}

// mediaType does not ask the host, whose table may give a type that a browser refuses for a module.
func mediaType(name string) string {
	switch path.Ext(name) {
	case ".html":
		return "text/html; charset=utf-8"
	case ".css":
		return "text/css; charset=utf-8"
	case ".js":
		return "text/javascript; charset=utf-8"
	case ".svg":
		return "image/svg+xml"
	}
	return "text/plain; charset=utf-8"
}
