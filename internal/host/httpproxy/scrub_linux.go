package httpproxy

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/host/inspect"
)

// A scrubber puts stand-ins in place of secrets, in the forms in which servers echo them.
// It never changes a length. It is for one response.
type scrubber struct {
	// A form is looked for only around a sample of four bytes that is in grams. Each form spans such a sample.
	grams  [1 << 10]uint64
	stride int
	// anchors is sorted by sample, and then with the longest form first.
	anchors []anchor
	forms   []form
	// reach is the length of the longest form, with its line breaks.
	reach int
	// inForm has the bytes that could be part of a form.
	inForm [256]bool
	found  bool
	buffer []byte
}

// An anchor says where a form has a sample.
type anchor struct {
	sample uint32
	offset int
	form   *form
}

const gramSize, maxStride = 4, 64

// newScrubber looks for swaps in every encoding and in pieces, and for exact ones as they are.
func newScrubber(swaps, exact []inspect.Swap) *scrubber {
	s := &scrubber{forms: formsOf(swaps, exact)}
	if !s.active() {
		return s
	}
	slices.SortStableFunc(s.forms, func(a, b form) int { return len(b.secret) - len(a.secret) })
	longest := len(s.forms[0].secret)
	s.reach = longest + maxLineBreak*(longest/minLine+1)
	s.stride = maxStride
	for i := range s.forms {
		s.stride = min(s.stride, s.forms[i].widestStride())
	}
	// All of these, or what is held back of a stream would tell which ones a secret has.
	for _, c := range []byte(base64Signs + "=%") {
		s.inForm[c] = true
	}
	for i := range s.forms {
		s.index(&s.forms[i])
	}
	slices.SortFunc(s.anchors, func(a, b anchor) int {
		return cmp.Or(cmp.Compare(a.sample, b.sample), len(b.form.secret)-len(a.form.secret))
	})
	return s
}

func formsOf(swaps, exact []inspect.Swap) (forms []form) {
	known := map[string]bool{}
	add := func(kind formKind, secrets, standIns []string) {
		for i, secret := range secrets {
			if !known[secret] && len(secret) >= gramSize {
				known[secret] = true
				forms = append(forms, form{[]byte(secret), []byte(fit(standIns[i], len(secret))), kind})
			}
		}
	}
	for _, swap := range exact {
		add(wrapped, []string{swap.Value}, []string{swap.StandIn})
	}
	for _, swap := range swaps {
		standIn := fit(swap.StandIn, len(swap.Value))
		add(unbroken, encodings(swap.Value), encodings(standIn))
		add(wrapped, inBase64(swap.Value), inBase64(standIn))
	}
	for _, swap := range swaps {
		standIn := fit(swap.StandIn, len(swap.Value))
		for _, at := range piecesOf(swap.Value) {
			secret, shown := swap.Value[at.start:at.end], standIn[at.start:at.end]
			add(piece, append(inBase64(secret), secret), append(inBase64(shown), shown))
		}
	}
	return forms
}

func (s *scrubber) index(f *form) {
	offsets := s.stride
	if f.kind == wrapped {
		// A line break may spoil the first samples.
		offsets = min(2*s.stride+gramSize+maxLineBreak, len(f.secret)-gramSize+1)
	}
	for i := range offsets {
		sample := binary.LittleEndian.Uint32(f.secret[i:])
		word, bit := gramOf(sample)
		s.grams[word] |= bit
		s.anchors = append(s.anchors, anchor{sample, i, f})
	}
	for _, c := range f.secret {
		s.inForm[c] = true
	}
}

// fit cuts or pads text to a length.
func fit(text string, length int) string {
	return text[:min(len(text), length)] + strings.Repeat("x", max(length-len(text), 0))
}

// encodings returns the same number of forms for any text of a length.
func encodings(text string) []string {
	var plainJSON strings.Builder
	encoder := json.NewEncoder(&plainJSON)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // text always can be
	inJSON := plainJSON.String()[1 : plainJSON.Len()-2]
	safeJSON, _ := json.Marshal(text)
	inHex, inQuery := hex.EncodeToString([]byte(text)), url.QueryEscape(text)
	forms := []string{
		text, inHex, strings.ToUpper(inHex), html.EscapeString(text),
		inJSON, strings.ReplaceAll(inJSON, "/", `\/`), string(safeJSON[1 : len(safeJSON)-1]),
		inQuery, lowerEscapes(inQuery), url.PathEscape(text), strings.ReplaceAll(inQuery, "+", "%20"),
		strings.NewReplacer("+", "%20", "%2F", "/").Replace(inQuery),
	}
	forms = append(forms, strings.Join(strings.Split(text, ""), "\x00")) // UTF-16, in either order
	// In another case, a short one could be an ordinary word.
	if len(text) >= minForAnyCase {
		forms = append(forms, strings.ToLower(text), strings.ToUpper(text))
	}
	for _, escaping := range escapings {
		forms = append(forms, escape(text, escaping.special, escaping.format))
	}
	return forms
}

const minForAnyCase = 16

// escapings are those of libraries that also escape the signs of base64, which many tokens have.
var escapings = []struct{ special, format string }{
	{`+&<>'"`, `\u%04X`}, // .NET's JSON
	{`=&<>'`, `\u%04x`},  // Gson
	{`+`, "&#%d;"},       // Go's templates
	{`+'`, "&#x%X;"},     // .NET's HTML
	{`='`, "&#x%X;"},     // Handlebars
	{`/=`, "&#x%X;"},     // Mustache
}

func escape(text, special, format string) string {
	var pairs []string
	for _, c := range special {
		pairs = append(pairs, string(c), fmt.Sprintf(format, c))
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

func lowerEscapes(text string) string {
	parts := strings.Split(text, "%")
	for i := 1; i < len(parts); i++ {
		parts[i] = strings.ToLower(parts[i][:2]) + parts[i][2:]
	}
	return strings.Join(parts, "%")
}

func gramOf(sample uint32) (word uint32, bit uint64) {
	hash := sample * 0x9e3779b1 >> 16
	return hash / 64, 1 << (hash % 64)
}

func (s *scrubber) active() bool { return len(s.forms) > 0 }

// margin is how far a form can reach beyond one of its bytes.
func (s *scrubber) margin() int64 { return int64(s.reach - 1) }

// replace works in place, and returns how much of data can be passed on. Unless data has ended,
// the rest must come again with what follows.
func (s *scrubber) replace(data []byte, ended bool) (ready int) {
	if !s.active() {
		return len(data)
	}
	type match struct {
		form  *form
		start int
	}
	var pieces []match
	for i := s.nextSample(data, 0); i >= 0; i = s.nextSample(data, i+s.stride) {
		for _, a := range s.anchorsOf(binary.LittleEndian.Uint32(data[i:])) {
			start := a.form.startOf(data, i, a.offset)
			switch {
			case start < 0:
			case a.form.kind == piece:
				pieces = append(pieces, match{a.form, start})
			case a.form.replaceAt(data[start:]):
				s.found = true
			}
		}
	}
	ready = len(data)
	if !ended {
		ready -= s.undecided(data)
	}
	// Last, and not in what is held back, as a secret with a piece replaced would no longer be found whole.
	for _, m := range pieces {
		if m.start < ready && m.form.replaceAt(data[m.start:]) {
			s.found = true
		}
	}
	return ready
}

// nextSample returns the first place, in strides from i on, that may be in a form, or -1.
func (s *scrubber) nextSample(data []byte, i int) int {
	for ; i+gramSize <= len(data); i += s.stride {
		if word, bit := gramOf(binary.LittleEndian.Uint32(data[i:])); s.grams[word]&bit != 0 {
			return i
		}
	}
	return -1
}

func (s *scrubber) anchorsOf(sample uint32) []anchor {
	first, _ := slices.BinarySearchFunc(s.anchors, sample, func(a anchor, sample uint32) int {
		return cmp.Compare(a.sample, sample)
	})
	end := first
	for end < len(s.anchors) && s.anchors[end].sample == sample {
		end++
	}
	return s.anchors[first:end]
}

// mostHeld leaves room to see that a line before a form's start is a full one.
func (s *scrubber) mostHeld() int { return s.reach + minLine + maxLineBreak }

// undecided returns how many bytes at the end could be the start of a form. It does not compare them
// with one, or a command could guess a secret byte by byte from what an echo holds back.
func (s *scrubber) undecided(data []byte) (n int) {
	for n < min(len(data), s.mostHeld()) {
		size := 1
		if !s.inForm[data[len(data)-1-n]] {
			size = wrapAtEnd(data[:len(data)-n])
		}
		if size == 0 {
			break
		}
		n += size
	}
	return min(n, s.mostHeld())
}

// copy passes on a stream as it comes, less its last word until it is known how that goes on.
func (s *scrubber) copy(w io.Writer, r io.Reader) error {
	if s.buffer == nil {
		s.buffer = make([]byte, 64<<10+s.mostHeld())
	}
	for held := 0; ; {
		n, readErr := r.Read(s.buffer[held:])
		data, ended := s.buffer[:held+n], errors.Is(readErr, io.EOF)
		ready := s.replace(data, ended)
		if ready > 0 {
			if _, err := w.Write(data[:ready]); err != nil {
				return err
			}
		}
		if ended {
			return nil
		}
		if readErr != nil {
			return readErr
		}
		held = copy(s.buffer, data[ready:])
	}
}

func (s *scrubber) text(text string) string {
	data := []byte(text)
	s.replace(data, true)
	return string(data)
}

// header drops one whose name holds a secret, as net/http has changed the case of its letters.
func (s *scrubber) header(header http.Header) http.Header {
	for name, values := range header {
		for i, value := range values {
			values[i] = s.text(value)
		}
		inName := func(f form) bool {
			return len(name) >= len(f.secret) && bytes.Contains(bytes.ToLower([]byte(name)), bytes.ToLower(f.secret))
		}
		if slices.ContainsFunc(s.forms, inName) {
			delete(header, name)
		}
	}
	return header
}
