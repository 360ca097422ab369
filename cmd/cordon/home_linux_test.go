package main

import (
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// newHome leaves this process's environment alone, so that tests can run in parallel.
// Cordon runs only in child processes here, and those get the home's own environment.
func newHome(t *testing.T) *fixture.Home {
	t.Helper()
	return fixture.New(withoutSetenv{t})
}

type withoutSetenv struct{ testing.TB }

func (withoutSetenv) Setenv(string, string) {}
