package runner

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// A recipe is what a replay needs besides the audit record. It holds no secret.
type recipe struct {
	Format int      `json:"format"`
	Args   []string `json:"args"`
	Dir    string   `json:"dir"`
	Home   string   `json:"home"`
	// Script, if set, makes Args the call of a skill's script.
	Script  *scriptTerms `json:"script,omitempty"`
	Preview bool         `json:"preview,omitempty"`
	// Env has NAME=VALUE, or a secret's name alone. Added names those that the caller gave.
	Env   []string `json:"env"`
	Added []string `json:"added,omitempty"`
	Input string   `json:"input,omitempty"`
	// Given has a short mark of each secret that was not this process's own. A
	// caller could otherwise name one, with any value, and get the real one in a replay.
	Given map[string]string `json:"given,omitempty"`
	// Secrets names the variables whose values stand as [redacted:NAME] in Args and Input.
	Secrets []string `json:"secrets,omitempty"`
	// ArgsLost says that Args cannot be restored, and InputLost why Input cannot.
	ArgsLost  bool   `json:"args_lost,omitempty"`
	InputLost string `json:"input_lost,omitempty"`
	// Merged says that both streams went to one place, and Terminal that one went to a terminal.
	Merged   bool `json:"merged,omitempty"`
	Terminal bool `json:"terminal,omitempty"`
	// The digests are of the streams as they are compared, and are empty if those held a secret.
	StdoutDigest string `json:"stdout_sha256,omitempty"`
	StderrDigest string `json:"stderr_sha256,omitempty"`
	// Order is the result's. It is kept here to be dropped with the output.
	Order [][2]int `json:"order,omitempty"`
}

const recipeFormat = 1

// maxInput is how much of a command's input is kept.
const maxInput = 1 << 20

// An input keeps what a command has read.
type input struct {
	mu   sync.Mutex
	data []byte
	cut  bool
	also io.Writer
}

func (in *input) Write(data []byte) (int, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.cut = in.cut || len(in.data)+len(data) > maxInput
	if in.cut {
		in.data = nil
	} else {
		in.data = append(in.data, data...)
	}
	if in.also != nil {
		return in.also.Write(data)
	}
	return len(data), nil
}

func isTerminal(stream any) (is bool) {
	if file, ok := stream.(*os.File); ok && file != nil {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
		}
	}
	return is
}

// switches are values that are no secret, as in TOKENIZERS_PARALLELISM=false.
var switches = []string{"", "0", "1", "true", "false", "yes", "no", "on", "off"}

// mark is too short to find a secret by, and long enough not to be guessed in a few replays.
func mark(name, value string) string {
	sum := sha256.Sum256([]byte(name + "=" + value))
	return hex.EncodeToString(sum[:2])
}

// holdsSecret reports whether an environment variable must be recorded by its name alone.
func (j *job) holdsSecret(name, value string) bool {
	if j.redactor.Name(value) != value {
		return true
	}
	if environ.SecretName(name) {
		return !slices.Contains(switches, strings.ToLower(value))
	}
	entry := name + "=" + value
	return j.redactor.Output(entry) != entry
}

// recipe takes the result as it is recorded, with its secrets gone.
func (j *job) recipe(recorded cordon.Result, keepInput bool) recipe {
	out, errs := j.streams.Stdout, j.streams.Stderr
	c := recipe{
		Format:   recipeFormat,
		Args:     j.redactor.Args(j.Args),
		Dir:      j.redactor.Name(j.Dir),
		Home:     j.account().Home(),
		Given:    map[string]string{},
		Script:   redacted(j, j.Script),
		Preview:  j.Preview,
		Terminal: j.streams.Terminal && (isTerminal(out) || isTerminal(errs)),
	}
	if keepInput {
		c.Order = recorded.Order
	}
	bothOnTerminal := c.Terminal && isTerminal(out) && isTerminal(errs)
	c.Merged = bothOnTerminal || capture.Merged(j.streams)
	for _, entry := range j.Env {
		name, value, _ := strings.Cut(entry, "=")
		if j.holdsSecret(name, value) {
			entry = name
			if j.account().Getenv(name) != value {
				c.Given[name] = mark(name, value)
			}
		}
		c.Env = append(c.Env, entry)
	}
	for _, entry := range j.Added {
		name, _, _ := strings.Cut(entry, "=")
		c.Added = append(c.Added, name)
	}

	known, given := slices.Concat(j.account().Environ(), j.Env), string(j.input.data)
	c.Secrets = redact.Named(known, append(slices.Clip(j.Args), given)...)
	restore := redact.Restorer(c.Secrets, known)
	c.ArgsLost = !slices.EqualFunc(c.Args, j.Args, func(kept, arg string) bool { return restore(kept) == arg })
	switch kept := j.redactor.Output(given); {
	case j.input.cut:
		c.InputLost = "it was over 1 MiB"
	case restore(kept) != given || given != "" && redact.ReadsSecret(j.Args):
		c.InputLost = "it held what looks like a secret"
	case !keepInput && given != "":
		c.InputLost = "output_per_stream is 0"
	default:
		c.Input = kept
	}
	if !j.opensHidden() {
		c.StdoutDigest, c.StderrDigest = c.digest(recorded.Stdout, j.folder()), c.digest(recorded.Stderr, j.folder())
	}
	return c
}

// comparable takes out of output what depends on where, and not on what, a command ran.
func (c *recipe) comparable(output, folder string) string {
	if c.Terminal {
		output = strings.ReplaceAll(output, "\r\n", "\n")
	}
	return replacePath(replacePath(output, folder, "$WORKSPACE"), c.Home, "$HOME")
}

// replacePath leaves a longer name that starts as path does.
func replacePath(text, path, with string) string {
	var out strings.Builder
	for found := len(path) > 1; found; {
		var before string
		before, text, found = strings.Cut(text, path)
		if !found {
			return out.String() + before
		}
		out.WriteString(before)
		if continuesName(text) {
			out.WriteString(path)
		} else {
			out.WriteString(with)
		}
	}
	return text
}

func continuesName(text string) bool {
	next, _ := utf8.DecodeRuneInString(text)
	return unicode.IsLetter(next) || unicode.IsDigit(next) || strings.ContainsRune("_-", next)
}

func (c *recipe) digest(output, folder string) string {
	sum := sha256.Sum256([]byte(c.comparable(output, folder)))
	return hex.EncodeToString(sum[:])
}
