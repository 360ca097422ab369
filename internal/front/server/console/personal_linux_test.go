package console_test

import (
	"context"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/server"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

func TestALinkSignsInOnceToThePersonsOwnRuns(t *testing.T) {
	home := fixture.New(t)
	records := trail.New(home.State, trail.Options{})
	own := func() *runner.Runner {
		return &runner.Runner{Backend: local.New(home.State), Store: (*store.Store)(records)}
	}
	web := server.NewPersonal(service.Person{
		Name: "dana (console)", Trail: records, Runner: own,
		Files: func(context.Context, string, string) (cordon.Files, error) { return cordon.Files{}, nil },
	})
	listener, err := server.Listen(t.Context(), "127.0.0.1:0", false)
	fixture.Must(t, err)
	ctx, stop := context.WithCancel(context.Background())
	served, ran := make(chan error, 1), make(chan error, 1)
	go func() { served <- web.Serve(ctx, listener) }()
	t.Cleanup(func() {
		stop()
		fixture.Must(t, <-served)
		_ = records.Close()
	})
	go func() {
		policy := home.Policy()
		policy.Ask = true
		_, err := own().Run(ctx, cordon.Shell("echo x > .envrc && echo wrote"), policy)
		ran <- err
	}()

	s, url := &site{tab: newTab(t)}, "http://"+listener.Addr().String()
	s.expectInLog("status of 401")
	s.do(chromedp.Navigate(url))
	s.sees("main", "Open a new link")
	follow := func(secret string) { s.eval(js(`location.hash = %s`, "#link="+secret)) }
	expired, _ := web.NewLink(-time.Second)
	follow(expired)
	s.sees("#why", "has expired")
	secret, _ := web.NewLink(time.Minute)
	follow(secret)
	s.sees(".request", home.Workspace, "echo x > .envrc")
	s.check(js(`!(location.href + JSON.stringify(sessionStorage)).includes(%s)`, secret))

	s.click(".request header a")
	s.sees("main", "Another process has the run")
	s.check("!" + has(".cancel"))
	s.visit("#/approvals")
	s.click(".approve")
	s.sees(".outcome.good", "Approved by dana (console)", "Exit 0")
	fixture.Must(t, <-ran)
	s.click(".outcome a")
	s.sees(".output", "wrote")
	s.sees(".diff .path.inside", "/.envrc")
	s.fits("personal")
	for _, outside := range []string{home.Workspace + "2/a", home.Workspace + "/../a", "../a"} {
		s.check(js(`import("./assets/paths.js").then(m => m.path(%s, %s).matches(".outside"))`, outside, home.Workspace))
	}

	s.click(".signout")
	s.sees("#why", "signed out")
	follow(secret)
	s.sees("#why", "has been used")
}
