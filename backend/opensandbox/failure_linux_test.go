package opensandbox

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func printed(line string) string { return fmt.Sprintf(`{"type":"stdout","text":%q}`+"\n\n", line) }

func frame(number int, encoded string) string {
	return fmt.Sprintf("%s%d:%s%s", frameStart, number, encoded, frameEnd)
}

const completed = `{"type":"execution_complete"}` + "\n\n"

func says(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func TestABrokenStreamIsAFailureAndNoSecondRun(t *testing.T) {
	started := printed(frame(0, "YQ=="))
	for name, test := range map[string]struct {
		answer http.HandlerFunc
		kind   cordon.FailureKind
	}{
		"hangs up":        {func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, cordon.FailureLost},
		"is empty":        {says(""), cordon.FailureLost},
		"has no end":      {says(started), cordon.FailureLost},
		"is not JSON":     {says(started + "{oops\n\n"), cordon.FailureGarbled},
		"has no status":   {says(started + `{"type":"error","error":{"evalue":"oops"}}`), cordon.FailureGarbled},
		"has status 256":  {says(started + `{"type":"error","error":{"evalue":"256"}}`), cordon.FailureGarbled},
		"has no start":    {says(completed), cordon.FailureLost},
		"is not base64":   {says(started + printed(frame(1, "?")) + completed), cordon.FailureLost},
		"has half a line": {says(started + printed(frameStart+"1:YQ") + completed), cordon.FailureLost},
		"has a huge line": {says(started + printed(strings.Repeat("a", 2*maxReply))), cordon.FailureOverLimit},
		"asks for a retry": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "0")
			w.Header().Set("OpenSandbox-Wake", "expired")
			w.WriteHeader(http.StatusServiceUnavailable)
		}, cordon.FailureLost},
		"redirects": {func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
		}, cordon.FailureGarbled},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{Reuse: true})
			var runs atomic.Int32
			r.onCommand(func(w http.ResponseWriter, request *http.Request) { runs.Add(1); test.answer(w, request) })
			_ = r.fails(shell("true"), test.kind, true)
			if r.sandboxes(1, 0); runs.Load() != 1 {
				t.Errorf("it was sent %d times", runs.Load())
			}
		})
	}
}

func TestALaterDaemonsLineEndsAndAnEarlyKillAreRead(t *testing.T) {
	r := newRig(t, Options{})
	r.onCommand(says(printed("bash: a warning\n") + printed(frame(0, "YQ==")+"\n") + `{"type":"error","error":{"evalue":"-1"}}`))
	if result := r.run(shell("true")); result.Stdout != "a" || result.Status != cordon.StatusSignaled || !result.Truncated {
		t.Errorf("got %s", fixture.JSON(result))
	}
}

func TestChangesThatCannotBeBelievedAreNotApplied(t *testing.T) {
	const link = "l 777 1 workspace/link\x00../out\x00"
	list := func(more string) func(string) string { return func(text string) string { return more + text } }
	for name, test := range map[string]struct {
		// download counts from the one after the command: the list, then the contents.
		download int32
		spoil    func(string) string
		kind     cordon.FailureKind
	}{
		"a path that leaves":   {1, list("d 755 0 workspace/../out/made\x00\x00"), cordon.FailureGarbled},
		"an absolute path":     {1, list("d 755 0 /made\x00\x00"), cordon.FailureGarbled},
		"a name below a link":  {1, list(link + "d 755 0 workspace/link/made\x00\x00"), cordon.FailureGarbled},
		"a name twice":         {1, list(link + link), cordon.FailureGarbled},
		"a file with no sum":   {1, list("f 644 1 workspace/other\x00\x00"), cordon.FailureGarbled},
		"a huge file":          {1, list("f 644 9000000000 workspace/other\x00\x00"), cordon.FailureOverLimit},
		"an empty list":        {1, func(string) string { return "" }, cordon.FailureGarbled},
		"a list cut short":     {1, func(text string) string { return text[:len(text)-1] }, cordon.FailureGarbled},
		"other content":        {2, strings.ToUpper, cordon.FailureMismatch},
		"content that is more": {2, list("more"), cordon.FailureOverLimit},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, Options{Reuse: true})
			r.works("true")
			var downloads atomic.Int32
			r.on("/files/download", func(w http.ResponseWriter, request *http.Request, server http.Handler) {
				honest := httptest.NewRecorder()
				server.ServeHTTP(honest, request)
				text := honest.Body.String()
				if downloads.Add(1) == test.download {
					text = test.spoil(text)
				}
				says(text)(w, request)
			})
			_ = r.fails(shell("rm a.txt; echo x >made"), test.kind, true)
			r.Sh(`test "$(ls -A)" = a.txt; test "$(ls $OUT)" = old.txt`)
			r.sandboxes(1, 0)
		})
	}
}

func TestLosingTheWorkFolderDoesNotEmptyTheWorkspace(t *testing.T) {
	r := newRig(t, Options{})
	for _, script := range []string{`rm -r "$PWD"`, `rm -r "$PWD"; ln -s /tmp "$PWD"`, `rm -r "${PWD%/*}"`} {
		_ = r.fails(shell(script), cordon.FailureLost, true)
		r.Sh("test -e a.txt")
	}
}

func TestTheKeyStaysOutOfErrorsAndTheContainer(t *testing.T) {
	r := newRig(t, Options{})
	t.Setenv("OPEN_SANDBOX_API_KEY", r.APIKey)
	if result := r.works("env; grep -ra . /var/tmp/cordon"); strings.Contains(result.Stdout+fixture.JSON(r.Created()), r.APIKey) {
		t.Error("the container has the key")
	}
	cmd := shell("true")
	cmd.Env = []string{"HEADER=Key " + r.APIKey}
	r.refused(cmd, "HEADER")

	r.on("/sandboxes", func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		http.Error(w, "\x1b[2Jno quota for "+r.APIKey+strings.Repeat(".", 9999), http.StatusForbidden)
	})
	if text := r.fails(shell("true"), cordon.FailureUnreachable, false).Error(); strings.Contains(text, r.APIKey) || strings.Contains(text, "\x1b") || len(text) > 999 {
		t.Errorf("got %q", text)
	}
	r.Intercept(nil)
	for _, key := range []string{"", "FAKE-WRONG-KEY"} {
		r.backend = New(Options{URL: r.URL, APIKey: key})
		_ = r.fails(shell("true"), cordon.FailureUnreachable, false)
	}
}

func TestAProxyThatAsksForTheKeyGetsIt(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if request.Header.Get("Open-Sandbox-Api-Key") != r.APIKey {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		request.Header.Del("Open-Sandbox-Api-Key")
		server.ServeHTTP(w, request)
	})
	r.works("true")
	r.works("true")
	r.sandboxes(1, 1)
}
