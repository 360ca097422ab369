package daemon

import (
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/sharedtemp"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// shareTemp leaves /tmp private if the host's is not a directory that the user can write.
func (d *daemon) shareTemp(resumed bool) {
	claims := sharedtemp.ClaimsIn(d.state, d.sandbox.Name)
	since := startOf(d.sandbox.Owner)
	if since.IsZero() {
		since = d.sandbox.Started
	}
	if d.shared.Namespaces == nil {
		if resumed {
			since = time.Now() // it is not known what earlier commands have listed
		}
		d.screen = sharedtemp.NewScreen(paths.Canonical(access.TempDir), since, claims)
		d.shared.Making = d.screen.Making
		return
	}
	if paths.Canonical(access.TempDir) != access.TempDir {
		return
	}
	if own, err := d.shared.Dir.TempIn(access.TempDir); err == nil {
		d.temp = sharedtemp.New(access.TempDir, own, since, claims)
	}
}

func (r *buildRequest) texts() []string { return slices.Concat(r.Command.Args, r.Command.Exports) }

// screenTemp is for a run without namespaces, which has all of the host's /tmp that its policy does not hide.
func (d *daemon) screenTemp(request *buildRequest) {
	if d.screen == nil {
		return
	}
	policy := &request.Policy
	hidden := d.screen.Hide(request.texts(), request.Host.Env)
	for _, path := range d.unneeded(policy, hidden.Closed) {
		policy.Files.Hide = append(policy.Files.Hide, paths.QuoteGlob(path))
	}
	private := d.unneeded(policy, hidden.Private)
	for _, dir := range d.unneeded(policy, hidden.Others) {
		found := sharedtemp.PrivateIn(dir)
		if !found.Complete {
			private = append(private, dir)
		}
		private = append(private, slices.DeleteFunc(found.Private, d.screen.HasMade)...)
	}
	hidePrivate(policy, private)
}

// adoptTemp is for while a run has processes in the background, and for when they have ended.
func (d *daemon) adoptTemp() {
	if d.screen != nil {
		d.screen.Adopt()
	}
}

// hostTempFor returns the places in the host's /tmp that a run with namespaces may use, and what is private in them.
func (d *daemon) hostTempFor(request *buildRequest) (offered cordon.Grant, private []string) {
	if d.temp == nil {
		return cordon.Grant{}, nil
	}
	policy := &request.Policy
	offer := d.temp.Offer(request.texts(), request.Host.Env)
	// A command that removes its own file and looks again has missed nothing of the host's.
	for _, path := range offer.Exported {
		policy.Ignore = append(policy.Ignore, cordon.Noise{Op: cordon.OpRead, Target: paths.QuoteGlob(path)})
	}
	for _, dir := range d.unneeded(policy, offer.Others) {
		found := sharedtemp.PrivateIn(dir)
		if found.Slow() {
			d.temp.Forget(dir)
		}
		if !found.Complete {
			offer.Read = slices.DeleteFunc(offer.Read, func(path string) bool { return path == dir })
		}
		private = append(private, found.Private...)
	}
	hidePrivate(policy, private)
	return cordon.Grant{Read: offer.Read, Write: offer.Write}, private
}

// unneeded leaves out the directories that hold the workspace, the home directory or the sandbox's own files.
func (d *daemon) unneeded(policy *cordon.Policy, places []string) []string {
	needed := []string{policy.Workspace, account.Of(policy.Host).Home(), d.shared.Dir.Temp()}
	return slices.DeleteFunc(slices.Clone(places), func(place string) bool {
		return slices.ContainsFunc(needed, func(path string) bool { return paths.Within(path, place) })
	})
}

// hidePrivate leaves alone what lies in a part of /tmp that a person has opened.
func hidePrivate(policy *cordon.Policy, private []string) {
	opened := slices.Concat(policy.Files.Read, policy.Files.Write)
	opened = slices.DeleteFunc(opened, func(path string) bool { return !paths.Within(path, access.TempDir) })
	for _, path := range private {
		if !paths.WithinAny(path, opened) {
			policy.Files.Hide = append(policy.Files.Hide, paths.QuoteGlob(path))
		}
	}
}
