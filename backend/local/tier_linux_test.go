package local

import (
	"testing"
	"testing/fstest"
)

func TestAQuotaThatIsUsedUpIsNoLackOfNamespaces(t *testing.T) {
	const host = "         0          0 4294967295\n"
	for _, c := range []struct {
		ids, networks string
		want          bool
	}{
		{host, "100\n", true},
		{host, "0\n", false},
		{"0 100000 65536\n", "100\n", false},
	} {
		proc := fstest.MapFS{"self/uid_map": {Data: []byte(c.ids)}, "sys/user/max_net_namespaces": {Data: []byte(c.networks)}}
		for _, kind := range []string{"user", "mnt", "pid", "ipc", "uts"} {
			proc["sys/user/max_"+kind+"_namespaces"] = &fstest.MapFile{Data: []byte("100\n")}
		}
		if got := hasQuota(proc); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
