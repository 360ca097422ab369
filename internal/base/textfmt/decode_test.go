package textfmt

import "testing"

func TestEveryFormDecodesToTheSameText(t *testing.T) {
	for _, saved := range []string{"é\n😀", "\ufeffé\r\n😀", "é\r😀", "\xff\xfe\xe9\x00\r\x00\n\x00\x3d\xd8\x00\xde", "\xfe\xff\x00\xe9\x00\n\xd8\x3d\xde\x00"} {
		if got := string(Decode([]byte(saved))); got != "é\n😀" {
			t.Errorf("%q became %q", saved, got)
		}
	}
}
