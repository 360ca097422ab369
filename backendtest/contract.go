package backendtest

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/fixture"
)

var contractTests = []test{
	{"streams are byte-exact", func(r *rig) {
		input := make([]byte, 3<<20)
		_, _ = rand.NewChaCha8([32]byte{1}).Read(input)
		var stdout, stderr bytes.Buffer
		cmd := r.shell("cat; printf 'e\\0\\r\\n' >&2")
		cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &stdout, &stderr
		result := r.run(cmd)
		r.expect(bytes.Equal(stdout.Bytes(), input) && stderr.String() == "e\x00\r\n" && result.Stderr == stderr.String(), result, "the same bytes")
	}},
	{"one writer for both streams keeps their order", func(r *rig) {
		var both bytes.Buffer
		cmd := r.shell("for i in 1 2 3; do echo o$i; echo e$i >&2; done")
		cmd.Stdout, cmd.Stderr = &both, &both
		result := r.run(cmd)
		r.expect(both.String() == "o1\ne1\no2\ne2\no3\ne3\n", result, "lines in turn")
	}},
	{"arguments and variables are not interpreted", func(r *rig) {
		const odd = "a b '\"$(x)\n\xff*"
		cmd := r.shell(`printf %s "$0|$ODD|$NOT_PASSED"`)
		r.Setenv("NOT_PASSED", "leaked")
		cmd.Args, cmd.Env = append(cmd.Args, odd), append(cmd.Env, "ODD="+odd)
		result := r.run(cmd)
		r.expect(result.Stdout == odd+"|"+odd+"|", result, "the text unchanged")
	}},
	{"an exit status is a result", func(r *rig) {
		result := r.run(r.shell("exit 42"))
		r.expect(result.Status == cordon.StatusExited && result.ExitCode == 42, result, "exit 42")
		r.expect(result.Enforcement.Backend != "" && result.Enforcement.Missing != nil && result.Denials != nil && result.Changed != nil,
			result, "a named backend, and lists that are not nil")
		result = r.run(r.shell("kill -TERM $$"))
		r.expect(result.Status == cordon.StatusSignaled && result.ExitCode == 143 && result.Signal == "SIGTERM", result, "SIGTERM")
	}},
	{"a program that cannot start exits as in a shell", func(r *rig) {
		for program, code := range map[string]int{"no-such-program": 127, "./missing": 127, "./a.txt": 126} {
			result := r.run(cordon.Command{Args: []string{program}, Env: r.Env()})
			r.expect(result.ExitCode == code && strings.Contains(result.Stderr, program), result, "a status and a reason for "+program)
		}
	}},
	{"the command starts in its folder", func(r *rig) {
		r.Write("$WS/sub/f", "found")
		cmd := r.shell("cat f")
		cmd.Dir = r.Workspace + "/sub"
		result := r.run(cmd)
		r.expect(result.Stdout == "found", result, "the file in sub")
	}},
	{"nothing starts before Run", func(r *rig) {
		prepared, err := r.backend.Prepare(r.Context(), r.shell("touch ran"), r.policy)
		fixture.Must(r, err)
		fixture.Must(r, prepared.Close())
		r.Sh("test ! -e ran")
		r.works("touch ran")
		r.Sh("test -e ran")
	}},
	{"a policy that cannot be held is refused", func(r *rig) {
		for _, spoil := range []func(*cordon.Policy){
			func(p *cordon.Policy) { p.Workspace = r.Dir },
			func(p *cordon.Policy) { p.Workspace = "" },
			func(p *cordon.Policy) { p.Mode = "anything-goes" },
		} {
			r.policy = r.Policy()
			spoil(&r.policy)
			_, err := r.try(r.Context(), r.shell("touch $WS/ran"))
			if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || refusal.Gate != cordon.GatePolicy || refusal.Hint == "" {
				r.Errorf("want a refusal with a hint at the policy gate, got %v", err)
			}
		}
		r.Sh("test ! -e ran")
	}},
	{"the result lists what changed", func(r *rig) {
		r.Sh("touch gone same")
		result := r.works("mkdir build; echo x >build/app; echo b >>a.txt; rm gone; cat same; touch brief /tmp/t; rm brief")
		r.expect(slices.Equal(result.Changed, []string{"a.txt", "build/app", "gone"}), result, "a.txt, build/app and gone")
	}},
}
