package environ

import (
	"slices"
	"testing"
)

func TestBuild(t *testing.T) {
	host := []string{"PATH=/bin", "LC_ALL=C", "LC_TOKEN=x", "API_KEY=k", "OTHER=o", "odd"}
	got := Build(host, []string{"PATH", "LC_*"}, []string{"API_KEY", "ABSENT", "PATH=/usr/bin", "EMPTY=", "EQ=a=b"})
	if want := []string{"LC_ALL=C", "API_KEY=k", "PATH=/usr/bin", "EMPTY=", "EQ=a=b"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if got := Build(host, nil, nil); len(got) != 0 {
		t.Errorf("an empty list let %q through", got)
	}
}
