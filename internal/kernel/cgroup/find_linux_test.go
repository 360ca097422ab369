package cgroup

import "testing"

// What needs real cgroups is tested in the guest of scripts/qemu.
func TestOnlyALeafBelowAUnitCanBeOurs(t *testing.T) {
	const user = "0::/user.slice/user-1000.slice"
	for memberships, want := range map[string]bool{
		"":                                     false,
		"4:memory:/a/b":                        false,
		"0::/":                                 false,
		"0::/../outside/main":                  false,
		"0::/init.scope":                       false,
		"0::/system.slice/agent.service":       false,
		"0::/system.slice/dev-shm.mount":       false,
		"0::/agent/" + prefix + "1":            false,
		user + "/session-3.scope":              false,
		user + "/user@1000.service/init.scope": false,
		user + "/user@1000.service/app.slice/run-r1.scope": false,
		user + "/user@1000.service/app.slice/a.scope/main": true,
		"0::/system.slice/agent.service/main":              true,
		"1:name=systemd:/\n0::/main":                       true,
	} {
		if leaf, ok := leafOf(memberships); ok != want {
			t.Errorf("%q: got %q and %v", memberships, leaf, ok)
		}
	}
}
