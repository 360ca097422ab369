package local

import (
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backendtest"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/windows/winacl"
)

// belowTheCanary lets commands run under Wine, where nothing confines them.
func belowTheCanary(t *testing.T) {
	t.Helper()
	if hostcheck.Wine() {
		proof.unconfined = []cordon.Guarantee{"reads", "network"}
		t.Cleanup(func() { proof.unconfined = nil })
	}
}

func TestConformance(t *testing.T) {
	// Git's bash does not start under a write-restricted token.
	lacks := []backendtest.Feature{backendtest.Bash, backendtest.POSIXHost, backendtest.Hosts, backendtest.Signals, backendtest.Mounts, backendtest.Tmp, backendtest.Changes, backendtest.GitSettings}
	if belowTheCanary(t); hostcheck.Wine() {
		lacks = append(lacks, "write-boundary", backendtest.MemoryLimit, backendtest.ProcessLimit)
	}
	backendtest.Run(t, New, lacks...)
}

func TestTheCanaryPassesWindowsAndRefusesWine(t *testing.T) {
	home := fixture.New(t)
	prepared, err := New(home.State).Prepare(t.Context(), cordon.Shell("exit"), home.Policy())
	if !hostcheck.Wine() {
		fixture.Must(t, err)
		fixture.Must(t, prepared.Close())
		t.Log("unconfined:", proof.unconfined)
	} else if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(refusal.Message, "wrote outside its workspace") {
		t.Errorf("got %v", err)
	}
}

func TestWhatATokenCannotHoldIsRefusedByName(t *testing.T) {
	belowTheCanary(t)
	home := fixture.New(t)
	for want, change := range map[string]func(*cordon.Policy){
		`accept_unconfined = ["reads", "network"`: func(p *cordon.Policy) { p.AcceptUnconfined = nil },
		"Policy.AcceptUnconfined":                 func(p *cordon.Policy) { p.AcceptUnconfined = []string{"reads"} },
		"refuse_missing":                          func(p *cordon.Policy) { p.RefuseMissing = true },
		"files.copies":                            func(p *cordon.Policy) { p.Files.Copies = []cordon.Copy{{Path: home.Out, Source: home.Out}} },
		"only what exists":                        func(p *cordon.Policy) { p.Files.Write = []string{home.Out + "/new"} },
		"the drive":                               func(p *cordon.Policy) { p.Files.Write = []string{home.Out[:3]} },
		"not on a drive":                          func(p *cordon.Policy) { p.Workspace = "/windows" },
	} {
		policy := home.Policy()
		change(&policy)
		_, err := New(home.State).Prepare(t.Context(), cordon.Shell("exit"), policy)
		if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || refusal.Gate != cordon.GatePolicy || !strings.Contains(err.Error(), want) {
			t.Errorf("want %s, got %v", want, err)
		}
	}
}

func TestARunLeavesOnlyStandingEntriesAndSaysWhatItLacked(t *testing.T) {
	belowTheCanary(t)
	home := fixture.New(t)
	home.Write("$WS/.vscode/tasks.json", "{}")
	policy, ledger := home.Policy(), winacl.Open(home.State)
	policy.Files.Write = []string{strings.ToUpper(home.Out)}
	prepared, err := New(home.State).Prepare(t.Context(), cordon.Shell(`echo x>"%TEMP%\t" && echo x>.ENVRC`), policy)
	fixture.Must(t, err)
	if during, err := ledger.List(); len(during) != 4 {
		t.Errorf("got %v and %v", during, err)
	}
	result, err := prepared.Run(t.Context())
	fixture.Must(t, errors.Join(err, prepared.Close()))
	if !strings.HasPrefix(textfmt.Join(result.Enforcement.Missing, " "), "reads network") || len(result.SetAside) != 1 || paths.Exists(home.Workspace+"/.envrc") ||
		len(result.Denials) != 1 || result.Denials[0].Evidence != cordon.EvidenceInferred {
		t.Errorf("got %s", fixture.JSON(result))
	}
	if removed, err := ledger.RemoveAll(); removed != 2 || err != nil {
		t.Errorf("removed %d: %v", removed, err)
	}
}

func TestFoldersAreHeldUntilTheSweep(t *testing.T) {
	belowTheCanary(t)
	home := fixture.New(t)
	folder, policy := home.Workspace+"/empty", home.Policy()
	fixture.Must(t, os.Mkdir(folder, 0o700))
	policy.Files.Protect = []string{"empty/settings"}
	prepared, err := New(home.State).Prepare(t.Context(), cordon.Shell("exit"), policy)
	fixture.Must(t, err)
	defer prepared.Close()
	if os.Rename(folder, folder+".moved") == nil {
		t.Fatal("the folder above a protected name was moved")
	}
	_, err = prepared.Run(t.Context())
	fixture.Must(t, errors.Join(err, os.Rename(folder, folder+".moved"), prepared.Close()))
}
