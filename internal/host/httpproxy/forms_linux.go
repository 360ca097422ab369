package httpproxy

import (
	"bytes"
	"encoding/base64"
)

// A form is a secret, or a piece of one, as a response may have it.
type form struct {
	secret, standIn []byte
	kind            formKind
}

type formKind int

const (
	unbroken formKind = iota
	// wrapped may have line breaks in it.
	wrapped
	piece
)

// minLine is the shortest line to which encoders wrap base64.
const minLine = 60

// lineBreaks has them as they are, and as in JSON.
var lineBreaks = [...]string{"\r\n", "\n", `\r\n`, `\n`}

const maxLineBreak = 4

// inBase64 returns text at each of the three offsets, with and without its last character.
// The characters at its edges also depend on what is around it.
func inBase64(text string) (forms []string) {
	for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		for offset := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, offset), text...))
			start := (8*offset + 5) / 6
			end := max(8*(offset+len(text))/6, start)
			forms = append(forms, encoded[start:], encoded[start:end])
		}
	}
	return forms
}

// widestStride is how far apart samples can be, for one to lie wholly in the form.
func (f *form) widestStride() int {
	// Less would slow all downloads, for a line break in a very short secret.
	const least = 7
	whole := len(f.secret) - gramSize + 1
	if f.kind != wrapped {
		return whole
	}
	longerSide := (len(f.secret) + 1) / 2
	return min(whole, max(longerSide-gramSize+1, least))
}

// startOf returns where the form would start, if its byte at offset is data[i].
func (f *form) startOf(data []byte, i, offset int) int {
	if f.kind != wrapped {
		return i - offset
	}
	for ; offset > 0 && i >= 0; offset-- {
		i -= 1 + breakAtEnd(data[:i], lineBreaks[:])
	}
	return i
}

// replaceAt reports whether data starts with the form, and puts the stand-in there if so.
func (f *form) replaceAt(data []byte) bool {
	if bytes.HasPrefix(data, f.secret) {
		copy(data, f.standIn)
		return true
	}
	if f.kind != wrapped {
		return false
	}
	rest := data
	for _, c := range f.secret {
		rest = afterBreak(rest)
		if len(rest) == 0 || rest[0] != c {
			return false
		}
		rest = rest[1:]
	}
	for _, c := range f.standIn {
		data = afterBreak(data)
		data[0], data = c, data[1:]
	}
	return true
}

func afterBreak(data []byte) []byte {
	for _, text := range lineBreaks {
		if bytes.HasPrefix(data, []byte(text)) {
			return data[len(text):]
		}
	}
	return data
}

func breakAtEnd(data []byte, breaks []string) int {
	for _, text := range breaks {
		if bytes.HasSuffix(data, []byte(text)) {
			return len(text)
		}
	}
	return 0
}

// wrapAtEnd returns the length of a line break, or of the start of one, that follows a full line of base64.
func wrapAtEnd(data []byte) int {
	size := breakAtEnd(data, []string{"\r\n", "\n", "\r", `\r\`, `\`})
	end := len(data) - size
	if end < minLine || len(bytes.TrimLeft(data[end-minLine:end], base64Signs)) > 0 {
		return 0
	}
	return size
}

const base64Signs = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+/_-"
