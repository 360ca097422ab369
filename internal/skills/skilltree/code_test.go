package skilltree

import "testing"

func TestPythonLosesABOMOnlyBeforeInlineMetadata(t *testing.T) {
	for given, want := range map[string]string{"\ufeff# /// script\r\n": "# /// script\r\n", "\ufeffimport os\r\n": "\ufeffimport os\r\n"} {
		if got := string(runnable("a.py", []byte(given))); got != want {
			t.Errorf("%q became %q", given, got)
		}
	}
}
