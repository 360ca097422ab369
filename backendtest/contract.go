package backendtest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

var contractTests = []test{
	{"streams are byte-exact", needs(ExactStreams), func(r *rig) {
		input := make([]byte, 3<<20)
		_, _ = rand.NewChaCha8([32]byte{1}).Read(input)
		var stdout, stderr bytes.Buffer
		cmd := r.shell("cat; printf 'e\\0\\r\\n' >&2")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
		result := r.run(cmd)
		r.expect(bytes.Equal(stdout.Bytes(), input) && stderr.String() == "e\x00\r\n" && result.Stderr == stderr.String(),
			result, "the same bytes")
	}},
	{"input goes in, and each stream comes out", nil, func(r *rig) {
		var stdout bytes.Buffer
		cmd := r.shell("cat; echo 'e 🙂' >&2")
		cmd.Stdin, cmd.Stdout = strings.NewReader("one\n\ntwo\n"), &stdout
		result := r.run(cmd)
		r.expect(result.Stdout == "one\n\ntwo\n" && stdout.String() == result.Stdout && result.Stderr == "e 🙂\n",
			result, "the same lines")
	}},
	{"one writer for both streams keeps their order", needs(ExactStreams), func(r *rig) {
		var both bytes.Buffer
		cmd := r.shell("for i in 1 2 3; do echo o$i; echo e$i >&2; done")
		cmd.Stdout, cmd.Stderr = &both, &both
		result := r.run(cmd)
		r.expect(both.String() == "o1\ne1\no2\ne2\no3\ne3\n", result, "lines in turn")
	}},
	{"arguments and variables are not interpreted", nil, func(r *rig) {
		odd := "a b '\"$(x)\n🙂*"
		if r.has(ExactStreams) {
			odd += "\xff"
		}
		cmd := r.shell(`printf '%s\n' "$0|$ODD|$NOT_PASSED"`)
		r.Setenv("NOT_PASSED", "leaked")
		cmd.Args, cmd.Env = append(cmd.Args, odd), append(cmd.Env, "ODD="+odd)
		result := r.run(cmd)
		r.expect(result.Stdout == odd+"|"+odd+"|\n", result, "the text unchanged")
	}},
	{"an exit status is a result", nil, func(r *rig) {
		result := r.run(r.shell("exit 42"))
		r.expect(result.Status == cordon.StatusExited && result.ExitCode == 42, result, "exit 42")
		r.expect(result.Enforcement.Backend != "", result, "a named backend")
		r.expect(result.Enforcement.Missing != nil && result.Denials != nil && result.Changed != nil,
			result, "lists that are not nil")
	}},
	{"an end by a signal is a result", needs(Signals), func(r *rig) {
		result := r.run(r.shell("kill -TERM $$"))
		r.expect(result.Status == cordon.StatusSignaled && result.ExitCode == 143 && result.Signal == "SIGTERM",
			result, "SIGTERM")
	}},
	{"a program that cannot start exits as in a shell", nil, cannotStart},
	{"the command starts in its folder", nil, func(r *rig) {
		r.Write("$WS/sub/f", "found\n")
		cmd := r.shell("cat f")
		cmd.Dir = r.Workspace + "/sub"
		result := r.run(cmd)
		r.expect(result.Stdout == "found\n", result, "the file in sub")
	}},
	{"nothing starts before Run", nil, func(r *rig) {
		prepared, err := r.backend.Prepare(r.Context(), r.shell("touch ran"), r.policy)
		fixture.Must(r, err)
		fixture.Must(r, prepared.Close())
		r.exists("$WS/ran", false)
		r.works("touch ran")
		r.exists("$WS/ran", true)
	}},
	{"a policy that cannot be held is refused", nil, refusesNonsense},
	{"the result lists what changed", needs(Changes), func(r *rig) {
		r.Write("$WS/gone", "")
		r.Write("$WS/same", "")
		result := r.works("mkdir build; echo x >build/app; echo b >>a.txt; rm gone; cat same; " +
			"f=" + r.temp() + `/brief.$$; touch brief "$f"; rm brief "$f"`)
		r.expect(slices.Equal(result.Changed, []string{"a.txt", "build/app", "gone"}), result, "a.txt, build/app and gone")
		result = r.works("rm -r build a.txt; echo x >build; mkdir a.txt; echo x >a.txt/f")
		r.expect(slices.Equal(result.Changed, []string{"a.txt", "a.txt/f", "build", "build/app"}),
			result, "a file and a folder that took each other's place")
	}},
}

func cannotStart(r *rig) {
	for program, code := range map[string]int{"no-such-program": 127, "./missing": 127, "./a.txt": 126} {
		result := r.run(cordon.Command{Args: []string{program}, Env: r.Env()})
		r.expect(result.ExitCode == code && strings.Contains(result.Stderr, program),
			result, "a status and a reason for "+program)
	}
}

func refusesNonsense(r *rig) {
	for _, spoil := range []func(*cordon.Policy){
		func(p *cordon.Policy) { p.Workspace = r.Dir },
		func(p *cordon.Policy) { p.Workspace = "" },
		func(p *cordon.Policy) { p.Mode = "anything-goes" },
	} {
		r.policy = r.Policy()
		spoil(&r.policy)
		_, err := r.try(r.Context(), r.shell("touch $WS/ran"))
		refusal, ok := errors.AsType[*cordon.Refusal](err)
		if !ok || refusal.Gate != cordon.GatePolicy || refusal.Hint == "" {
			r.Errorf("want a refusal with a hint at the policy gate, got %v", err)
		}
	}
	r.exists("$WS/ran", false)
}
