package main

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nkeys"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/natstest"
	"github.com/cordon-run/cordon/internal/worker/fleet"
)

func TestAFleetsWorkerKeepsItsCredentials(t *testing.T) {
	t.Parallel()
	const password = "FAKE0PASSWORD"
	w := newWorld(t)
	nats := natstest.Start(t, func(o *server.Options) { o.Username, o.Password = "u", password })
	url := strings.Replace(nats.URL, "//", "//u:"+password+"@", 1)
	user, err := nkeys.CreateUser()
	fixture.Must(t, err)
	seed, _ := user.Seed()
	w.Write("$OUT/nats", "---BEGIN NATS USER JWT---\nFAKE\n---END NATS USER JWT---\n---BEGIN USER NKEY SEED---\n"+string(seed)+"\n---END USER NKEY SEED---\n")
	w.Write("$OUT/word", fakeToken)
	w.Write("$OUT/open", "the control")
	w.configure("[files]\nread_scope = 'all'\n")

	log, err := os.Create(w.Dir + "/log")
	fixture.Must(t, err)
	defer log.Close()
	worker := w.command("worker", "--fleet", "blue", "--nats-creds", "../out/nats", "--token-file", w.Out+"/word", "--interpreter", "sh")
	worker.Env, worker.Stderr = append(worker.Env, "CORDON_NATS="+url), log
	fixture.Must(t, worker.Start())
	defer func() { _ = worker.Process.Kill() }()
	fixture.Await(t, "a word from the worker", func() bool { return w.read("$HOME/log") != "" })
	contains(t, w.read("$HOME/log"), "in the fleet blue")

	f, err := fleet.Connect(t.Context(), fleet.Options{URL: url, Name: "blue", Token: fakeToken})
	fixture.Must(t, err)
	defer f.Close()
	cmd := cordon.Command{Args: []string{"sh", "-c", "cat $OUT/*; env; cat /proc/[0-9]*/environ"}, Env: w.Env()}
	prepared, err := f.Backend(w.State, "a").Prepare(t.Context(), cmd, w.Policy())
	fixture.Must(t, err)
	result, err := prepared.Run(t.Context())
	fixture.Must(t, err)
	contains(t, result.Stdout, "the control", "PATH=")

	fixture.Must(t, worker.Process.Signal(syscall.SIGTERM))
	fixture.Must(t, worker.Wait())
	for _, secret := range []string{password, string(seed), fakeToken} {
		check(t, !strings.Contains(result.Stdout+w.read("$HOME/log"), secret), secret)
	}
}

func TestAWorkerListensOrJoinsAFleet(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	nats := natstest.Start(t)
	for words, args := range map[string][]string{
		"or --nats URL":             nil,
		"none of a fleet's flags":   {"--nats", nats.URL, "--listen", "unix:" + w.Dir + "/s"},
		"leave out --cert":          {"--nats", nats.URL, "--cert", "c", "--key", "k"},
		"--drain is negative":       {"--nats", nats.URL, "--drain=-1s"},
		"the NATS URL is malformed": {"--nats", "nonsense"},
	} {
		out, err := w.try(append([]string{"worker"}, args...)...)
		check(t, err != nil, out)
		contains(t, out, words)
	}
}
