package mcp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// maxMessage is the most bytes in one message from a client.
const maxMessage = 4 << 20

// idRoom is how much of each end of an oversized message is searched for its id.
const idRoom = 256

// A message is one from a client. Of an oversized one only the two ends are kept.
type message struct {
	data      []byte
	oversized bool
}

// readMessage reads to the end of input, or of the line.
func readMessage(r *bufio.Reader, line bool) (m message, err error) {
	for {
		part, err := r.ReadSlice('\n')
		m.data = append(m.data, part...)
		if len(m.data) > maxMessage {
			m.data, m.oversized = append(m.data[:idRoom], m.data[len(m.data)-idRoom:]...), true
		}
		if !errors.Is(err, bufio.ErrBufferFull) && (err != nil || line) {
			m.data = bytes.TrimSpace(m.data)
			return m, err
		}
	}
}

// Clients put the id first or last. With it, the caller gets the error and need not time out.
const (
	idMember    = `\s*"id"\s*:\s*(-?\d+|"[^"\\]*")\s*`
	shortMember = `\s*"(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*`
)

var (
	firstID = regexp.MustCompile(`^\{(?:` + shortMember + `,)*` + idMember + `[,}]`)
	lastID  = regexp.MustCompile(`,` + idMember + `(?:,` + shortMember + `)*\}$`)
)

// screen returns the error response for a message that the SDK must not see, or nil.
// Its stdio transport ends the session at the first such line, and over HTTP it answers in plain text.
func (m message) screen() []byte {
	code, why := int64(jsonrpc.CodeInvalidRequest), ""
	switch {
	case m.oversized:
		why = fmt.Sprintf("the message is larger than %d MiB", maxMessage>>20)
	case !json.Valid(m.data):
		code, why = jsonrpc.CodeParseError, "the message is not JSON"
	case m.data[0] == '[':
		why = "batches are not supported"
	default:
		_, err := jsonrpc.DecodeMessage(m.data)
		if err == nil {
			return nil
		}
		why = fmt.Sprintf("the message is not JSON-RPC 2.0: %.200v", err)
	}
	return errorResponse(m.id(), code, why)
}

func (m message) id() json.RawMessage {
	found := firstID.FindSubmatch(m.data[:min(len(m.data), idRoom)])
	if found == nil {
		found = lastID.FindSubmatch(m.data[max(len(m.data)-idRoom, 0):])
	}
	if found == nil || !json.Valid(found[1]) {
		return nil
	}
	return found[1]
}

func errorResponse(id json.RawMessage, code int64, why string) []byte {
	data, _ := json.Marshal(map[string]any{"jsonrpc": "2.0", "id": id, "error": jsonrpc.Error{Code: code, Message: why}})
	return append(data, '\n')
}
