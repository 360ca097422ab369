package egress

import "testing"

func TestHostsFileKeepsOnlyTheLoopbacksNames(t *testing.T) {
	for _, c := range []struct {
		original, want string
		differs        bool
	}{
		{"# note\n127.0.0.1\tlocalhost box # note\r\n::1 ip6-localhost", "127.0.0.1 localhost box\n::1 ip6-localhost\n", false},
		{"fe00::0 ip6-localnet\nff02::1 ip6-allnodes\nnot an-address\n10.0.0.1\n", "", false},
		{"10.0.0.1 db.test\n0.0.0.0 ads.test\n", "0.0.0.0 ads.test\n", true},
		{"127.0.0.1 Pinned.test localhost\n::1 pinned.test\n", "127.0.0.1 localhost\n", true},
	} {
		if got, differs := HostsFile(c.original, func(name string) bool { return name == "pinned.test" }); got != c.want || differs != c.differs {
			t.Errorf("%q became %q, %v", c.original, got, differs)
		}
	}
}
