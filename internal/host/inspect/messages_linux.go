package inspect

import (
	"net"

	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// These tell a process that it is the proxy.
const (
	ProcessName = "cordon-proxy"
	ProcessMark = "CORDON_PROXY=1"
)

// Protocol changes with the messages, as the proxy may be another binary.
const Protocol = 3

// An Op is a kind of message. The package's documentation draws them.
type Op string

// The kinds of message.
const (
	OpSetup  Op = "setup"
	OpLink   Op = "link"
	OpAbort  Op = "abort"
	OpReply  Op = "reply"
	OpJudge  Op = "judge"
	OpDial   Op = "dial"
	OpStore  Op = "store"
	OpDone   Op = "done"
	OpClosed Op = "closed"
)

// A Message goes to or from the proxy. Its Op says which fields count.
type Message struct {
	Op Op `json:"op"`
	// Link numbers the connection, and Call the request or the dial.
	Link uint64 `json:"link,omitempty"`
	Call uint64 `json:"call,omitempty"`

	Setup *Setup `json:"setup,omitempty"`
	// To is HOST:PORT, and TLS says that the command has begun with that.
	To       string         `json:"to,omitempty"`
	TLS      bool           `json:"tls,omitempty"`
	Question *Question      `json:"question,omitempty"`
	Verdict  *Verdict       `json:"verdict,omitempty"`
	Status   int            `json:"status,omitempty"`
	Outcome  egress.Outcome `json:"outcome,omitzero"`
	Error    string         `json:"error,omitempty"`
	// Tokens are those of a renewal of the login with the index Binding, and in the reply their stand-ins.
	Tokens  *secrets.Tokens `json:"tokens,omitempty"`
	Binding int             `json:"binding,omitempty"`
}

// A Conn carries messages.
type Conn = ipc.Conn[Message]

// Setup is what the proxy knows of a run.
type Setup struct {
	Protocol int `json:"protocol"`
	// Domains and Ranges bound the names that its CA may vouch for.
	Domains []string `json:"domains"`
	Ranges  []string `json:"ranges"`
	Trust   Trust    `json:"trust"`
	// Bindings have no values.
	Bindings []secrets.Binding `json:"bindings"`
}

// A Question is about one request.
type Question struct {
	// These are as in [secrets.Use].
	Authority string `json:"authority,omitempty"`
	Service   string `json:"service,omitempty"`

	// Method is as in a [hosts.Request].
	Method string `json:"method"`
	Path   string `json:"path"`
	// Fault says, as the end of a sentence, why it is malformed or ambiguous.
	Fault string `json:"fault,omitempty"`
	// Override names a header or parameter that asks a server for another method, host or path.
	Override string `json:"override,omitempty"`
	// StandIns has the indexes of the bindings whose stand-ins it holds.
	StandIns []int `json:"stand_ins,omitempty"`
	// Renews, for a refresh request, is the index of the binding whose stand-in is in its body.
	Renews *int `json:"renews,omitempty"`
}

// A Verdict refuses a request with a status and a text, or else lets it pass.
type Verdict struct {
	Status int    `json:"status,omitempty"`
	Text   string `json:"text,omitempty"`
	// Put are replaced in the request, and Scrub in the response.
	Put   []Swap `json:"put,omitempty"`
	Scrub []Swap `json:"scrub,omitempty"`
	// Refresh is the token for a refresh request.
	Refresh string `json:"refresh,omitempty"`
}

// A Swap is a stand-in and its value.
type Swap struct {
	StandIn string `json:"stand_in"`
	Value   string `json:"value"`
	Query   bool   `json:"query,omitempty"`
}

// sendWith sends a message with copies of some sockets.
func sendWith(c *Conn, m Message, sockets []*net.TCPConn, files ...int) error {
	if len(sockets) == 0 {
		return c.Send(m, files...)
	}
	raw, err := sockets[0].SyscallConn()
	if err != nil {
		return err
	}
	var sendErr error
	err = raw.Control(func(fd uintptr) { sendErr = sendWith(c, m, sockets[1:], append(files, int(fd))...) })
	if err != nil {
		return err
	}
	return sendErr
}

func hostsOf(binding secrets.Binding) hosts.List {
	list, _ := hosts.Parse(binding.Hosts...) // with a bad host, the value goes nowhere
	return list
}
