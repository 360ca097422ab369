package runner

import (
	"slices"

	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/skills/scriptargs"
)

// scriptRedactor also knows the secrets in a call's JSON. As text, ["--token", "x"]
// shows none: they are found in the words that it stands for.
func (j *job) scriptRedactor(env []string) *redact.Redactor {
	env = slices.Concat(j.account().Environ(), j.Env, env)
	if len(j.Args) < callWords || scriptargs.Check(j.Args[2]) != nil {
		return redact.New(j.Args, env)
	}
	words, _ := scriptargs.Words(j.Args[2])
	words = slices.Concat(words, j.Args[callWords:])
	known, secret := redact.New(nil, env), map[string]bool{}
	for i, masked := range known.Args(words) {
		// A variable's value is already masked by its name, so that a replay can put it back.
		if masked != known.Name(words[i]) {
			secret[words[i]] = true
		}
	}
	const most = 100
	literals := scriptargs.Literals(j.Args[2], secret)
	for _, literal := range literals[:min(len(literals), most)] {
		env = append(env, "SECRET="+literal) // with its quotes, so that it blanks no path
	}
	return redact.New(slices.Concat(j.Args, words), env)
}
