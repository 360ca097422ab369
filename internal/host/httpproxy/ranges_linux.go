package httpproxy

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"strconv"
	"strings"
)

// A byteRange has both its ends. With a negative first, it is that many bytes from the end of the body.
type byteRange struct{ first, last int64 }

// toTheEnd is past any body's end, and leaves room for a margin.
const toTheEnd = math.MaxInt64 / 2

// widenRange asks for a margin around the range that a request wants, which it returns. A secret
// could otherwise be fetched in pieces, of which none is enough to be found.
func widenRange(r *http.Request, margin int64) (wanted *byteRange) {
	if !onlyReads(r.Method) {
		return nil
	}
	// Azure's own header counts for more.
	for _, name := range []string{"Range", "X-Ms-Range"} {
		text, inBytes := strings.CutPrefix(strings.ToLower(r.Header.Get(name)), "bytes=")
		if !inBytes {
			continue
		}
		one, ok := parseRange(text)
		if !ok {
			r.Header.Del(name) // such as several at once, to which the whole body is a valid answer
			continue
		}
		wanted = &one
		r.Header.Set(name, "bytes="+one.widened(margin))
		r.Header.Set("Accept-Encoding", "identity")
	}
	return wanted
}

func parseRange(text string) (r byteRange, ok bool) {
	from, to, hasDash := strings.Cut(strings.TrimSpace(text), "-")
	first, firstErr := strconv.ParseUint(from, 10, 61)
	last, lastErr := strconv.ParseUint(to, 10, 61)
	switch {
	case from == "":
		return byteRange{-int64(last), toTheEnd}, lastErr == nil && last > 0
	case to == "":
		return byteRange{int64(first), toTheEnd}, firstErr == nil && hasDash
	}
	return byteRange{int64(first), int64(last)}, firstErr == nil && lastErr == nil && first <= last
}

func (r byteRange) widened(margin int64) string {
	switch {
	case r.first < 0:
		return fmt.Sprint(r.first - margin)
	case r.last == toTheEnd:
		return fmt.Sprintf("%d-", max(r.first-margin, 0))
	}
	return fmt.Sprintf("%d-%d", max(r.first-margin, 0), r.last+margin)
}

// isPartial is false for a range of items, with which some APIs page a list.
func isPartial(response *http.Response) bool {
	inBytes := mentions(response.Header, "Content-Range", "bytes")
	inParts := mentions(response.Header, "Content-Type", "multipart/byteranges")
	return response.StatusCode == http.StatusPartialContent && (inBytes || inParts)
}

var errPiece = errors.New("it sent a piece of a body that cannot be searched for secrets")

// rangeSender is [bodySender] for a part of a body. It passes on only bytes that came with their margins.
func rangeSender(response *http.Response, wanted *byteRange, scrub *scrubber) (func(io.Writer) error, error) {
	header := response.Header
	span, size, _ := strings.Cut(strings.TrimPrefix(header.Get("Content-Range"), "bytes "), "/")
	got, ok := parseRange(span)
	total, err := strconv.ParseInt(size, 10, 62)
	if err != nil {
		total = toTheEnd
	}
	if !ok || got.first < 0 || got.last >= total {
		return nil, errPiece
	}
	if wanted == nil || !isUnencoded(contentEncoding(header)) {
		if got != (byteRange{0, total - 1}) {
			return nil, errPiece
		}
		response.StatusCode = http.StatusOK
		header.Del("Content-Range")
		return bodySender(response, nil, scrub)
	}

	header.Del("Content-Md5")
	header.Del("Content-Digest")
	if wanted.first >= total {
		response.StatusCode = http.StatusRequestedRangeNotSatisfiable
		header.Set("Content-Range", "bytes */"+size)
		header.Set("Content-Length", "0")
		return func(io.Writer) error { return nil }, nil
	}
	part, ok := searchedPart(*wanted, got, total, scrub.margin())
	if !ok {
		return nil, errPiece
	}
	length := part.last - part.first + 1
	header.Set("Content-Range", fmt.Sprintf("bytes %d-%d/%s", part.first, part.last, size))
	header.Set("Content-Length", fmt.Sprint(length))
	return func(w io.Writer) error {
		return scrub.copy(&window{to: w, skip: part.first - got.first, left: length}, response.Body)
	}, nil
}

// searchedPart returns as much of what is wanted as no secret can reach into from outside what has come.
func searchedPart(wanted, got byteRange, total, margin int64) (part byteRange, ok bool) {
	if wanted.first < 0 {
		wanted.first = max(total+wanted.first, 0)
	}
	if got.first > 0 {
		got.first += margin
	}
	if got.last < total-1 {
		got.last -= margin
	}
	part = byteRange{wanted.first, min(wanted.last, got.last)}
	return part, got.first <= part.first && part.first <= part.last
}

// A window drops what is written before and after it.
type window struct {
	to         io.Writer
	skip, left int64
}

func (w *window) Write(data []byte) (int, error) {
	skipped := min(w.skip, int64(len(data)))
	kept := min(w.left, int64(len(data))-skipped)
	w.skip -= skipped
	w.left -= kept
	_, err := w.to.Write(data[skipped : skipped+kept])
	return len(data), err
}
