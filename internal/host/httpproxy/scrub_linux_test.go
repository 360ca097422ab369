package httpproxy

import (
	"bytes"
	"crypto/x509"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func pieces(t *rapid.T, text string) (all []string) {
	for text != "" {
		n := rapid.IntRange(1, len(text)).Draw(t, "piece")
		all, text = append(all, text[:n]), text[n:]
	}
	return all
}

func TestASecretIsScrubbedInAnyFormWhereverAStreamIsCut(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		secret := "SEC" + rapid.StringMatching(`[A-Z/+&" ]{3,80}`).Draw(t, "secret")
		around := rapid.StringMatching(`[a-z\n]{0,70}`)
		text := around.Draw(t, "before") + secret + around.Draw(t, "between") + secret + around.Draw(t, "after")
		inJSON, _ := json.Marshal(text)
		forms := []string{text, url.QueryEscape(text), string(inJSON), hex.EncodeToString([]byte(text)), base64.StdEncoding.EncodeToString([]byte(text))}
		sent := rapid.SampledFrom(forms).Draw(t, "form")
		var readers []io.Reader
		for _, piece := range pieces(t, sent) {
			readers = append(readers, strings.NewReader(piece))
		}
		var got bytes.Buffer
		err := newScrubber([]inspect.Swap{{StandIn: "stand", Value: secret}}, nil).copy(&got, io.MultiReader(readers...))
		fromBase64, _ := base64.StdEncoding.DecodeString(got.String())
		fromHex, _ := hex.DecodeString(got.String())
		if all := got.String() + string(fromBase64) + string(fromHex); err != nil || got.Len() != len(sent) || strings.Contains(all, "SEC") {
			t.Fatalf("got %q, %v", got.String(), err)
		}
	})
}

func scrubbedInPieces(t *rapid.T, secret, sent string) string {
	var readers []io.Reader
	for _, piece := range pieces(t, sent) {
		readers = append(readers, strings.NewReader(piece))
	}
	var got bytes.Buffer
	scrub := newScrubber([]inspect.Swap{{StandIn: strings.Repeat("~", len(secret)), Value: secret}}, nil)
	if err := scrub.copy(&got, io.MultiReader(readers...)); err != nil || got.Len() != len(sent) {
		t.Fatalf("got %q, %v", got.String(), err)
	}
	return got.String()
}

func TestASecretIsScrubbedInWrappedBase64(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[A-Z0-9]{16,200}`).Draw(t, "secret")
		text := strings.Repeat(".", rapid.IntRange(0, 120).Draw(t, "lead")) + secret + "..."
		lineBreak := rapid.SampledFrom(lineBreaks[:]).Draw(t, "break")
		width := rapid.SampledFrom([]int{60, 64, 76}).Draw(t, "width")
		sent := ""
		for line := range slices.Chunk([]byte(base64.StdEncoding.EncodeToString([]byte(text))), width) {
			sent += string(line) + lineBreak
		}
		got, _ := base64.StdEncoding.DecodeString(strings.ReplaceAll(scrubbedInPieces(t, secret, sent), lineBreak, ""))
		if bytes.Count(got, []byte("~")) < len(secret)-2 {
			t.Fatalf("got %q", got)
		}
	})
}

func TestASecretThatIsCutShortIsScrubbed(t *testing.T) {
	const random = "q7Zt2LmX9vKd4RbN8wYc1HsJ6pGf3TzQ5xVk0DnB2mWr7CyL"
	property.Check(t, func(t *rapid.T) {
		start := rapid.IntRange(0, len(random)-minPiece).Draw(t, "start")
		end := rapid.IntRange(start+minPiece, len(random)).Draw(t, "end")
		got := scrubbedInPieces(t, "sk-proj-"+random, "invalid key "+random[start:end]+"...")
		for i := 0; i < len(random); i += minPiece {
			if strings.Contains(got, random[i:i+minPiece]) {
				t.Fatalf("got %q", got)
			}
		}
		// What follows a piece must not tell whether it is a right guess.
		guess := random[:minPiece+rapid.IntRange(1, minPiece-1).Draw(t, "guessed")]
		if got := scrubbedInPieces(t, "sk-proj-"+random, guess); got != strings.Repeat("~", minPiece)+guess[minPiece:] {
			t.Fatalf("got %q", got)
		}
	})
}

func TestWhatOthersShareWithASecretIsLeftAlone(t *testing.T) {
	const random, header = "q7Zt2LmX9vKd4RbN8wYc1HsJ6pGf3TzQ5xVk", "eyJhbGciOiJIUzI1NiIsInR5cCI6IkpXVCJ9.eyJzdWIiOiIxMjM0NTY3ODkwIn0."
	for _, shared := range []string{
		header, "Bearer " + header, "sk-ant-api03-", "pypi-AgEIcHlwaS5vcmc", "0123456789abcdefghijklmnopqrstuvwxyz",
		"postgres://administrator@database.example.com/", "my-company-production-deploy-token:", strings.Repeat("A", 36),
	} {
		scrub := newScrubber([]inspect.Swap{{StandIn: "stand", Value: shared + random}}, nil)
		if got := scrub.text(shared + "other"); got != shared+"other" {
			t.Errorf("%s became %s", shared, got)
		}
		if got := scrub.text(random); got == random {
			t.Errorf("the rest of %s is not scrubbed", shared)
		}
	}
	if scrub := newScrubber([]inspect.Swap{{StandIn: "stand", Value: random}}, nil); scrub.undecided([]byte("a line\n")) != 0 {
		t.Error("a whole line is held back")
	}
}

func TestWebSocketMessagesAreScrubbedAcrossFragments(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var sent, got bytes.Buffer
		fragments := pieces(t, strings.Repeat("a", rapid.IntRange(0, 200).Draw(t, "lead"))+"FAKETOKEN")
		for i, fragment := range fragments {
			var first byte
			if i == 0 {
				first = 1
			}
			if i == len(fragments)-1 {
				first |= finalFrame
			}
			sent.Write(append(frameHead(first, len(fragment)), fragment...))
			sent.Write(frameHead(finalFrame|controlFrame|1, 0)) // a ping
		}
		_ = copyFrames(&got, &sent, newScrubber([]inspect.Swap{{StandIn: "standsfor", Value: "FAKETOKEN"}}, nil))
		message := ""
		for got.Len() > 0 {
			_, size, _ := readFrameHead(&got)
			message += string(got.Next(int(size)))
		}
		if strings.TrimLeft(message, "a") != "standsfor" {
			t.Fatalf("got %q", message)
		}
	})
}

func TestOnlyAHeadCanBeAmbiguousAndNeverABody(t *testing.T) {
	const twice = "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n" // 66 bytes
	sound := rapid.SampledFrom([]string{
		"GET / HTTP/1.1\r\nA: " + strings.Repeat("a", 900) + "\r\n\r\n",
		"PUT / HTTP/1.1\r\nContent-Length: 66\r\n\r\n" + twice,
		"PUT / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n42;a=b\r\n" + twice + "\r\n0\r\nA: b\r\n\r\n",
	})
	last := rapid.SampledFrom([]string{"", twice, "GET / HTTP/1.1\nA: b\n\n", "GET / HTTP/1.1\r\nA: b\r\n c\r\n\r\n"})
	property.Check(t, func(t *rapid.T) {
		c, ending := &framedConn{}, last.Draw(t, "last")
		for _, piece := range pieces(t, strings.Join(rapid.SliceOfN(sound, 0, 3).Draw(t, "sound"), "")+ending) {
			c.watch([]byte(piece))
		}
		if (c.fault != "") != (ending != "") {
			t.Fatalf("the fault is %q", c.fault)
		}
	})
}

func TestTheCACanVouchOnlyForItsHosts(t *testing.T) {
	a, err := newAuthority([]string{"api.test", "up.test", "in.up.test", "*.wild.test", "a.wild.test", "wild.test"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AddCert(a.certificate)
	for name, want := range map[string]bool{
		"api.test": true, "up.test": true, "in.up.test": true, "wild.test": true, "b.wild.test": true, "b.a.wild.test": true,
		"other.test": false, "a.api.test": false, "a.in.up.test": false, "192.0.2.1": false, "2001:db8::1": false,
	} {
		leaf, _ := a.leaf(name)
		parsed, _ := x509.ParseCertificate(leaf.Certificate[0])
		if _, err := parsed.Verify(x509.VerifyOptions{Roots: roots, DNSName: name}); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
	if found := embeddedCertificates(javaKeyStore([][]byte{a.certificate.Raw})); len(found) != 1 || !bytes.Equal(found[0], a.certificate.Raw) {
		t.Errorf("a key store gives back %x", found)
	}
}
