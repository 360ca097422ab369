package cordon

// Status says how a run ended.
type Status string

// The ways a run ends.
const (
	StatusExited        Status = "exited"
	StatusSignaled      Status = "signaled"
	StatusTimedOut      Status = "timed_out"
	StatusLimitExceeded Status = "limit_exceeded"
	StatusCanceled      Status = "canceled"
)

// Limit names the limit that ended a run.
type Limit string

// The limits that end a run with [StatusLimitExceeded].
const (
	LimitMemory    Limit = "memory"
	LimitProcesses Limit = "processes"
	LimitOutput    Limit = "output"
	LimitSteps     Limit = "steps"   // loop rounds or commands, in a backend that counts them
	LimitPreview   Limit = "preview" // the room for a preview's changes, which are then dropped
)

// A Result is what happened in one run.
type Result struct {
	ID     string `json:"id"`
	Status Status `json:"status"`
	Limit  Limit  `json:"limit,omitempty"`

	// ExitCode is the command's own, 128 plus the signal that ended it, 124
	// after a time-out, or 126 or 127 when it could not be started.
	ExitCode int `json:"exit_code"`
	// Signal names the signal that ended the command, such as SIGTERM.
	Signal string `json:"signal,omitempty"`

	// Stdout and Stderr hold at most [Limits.MaxOutput] bytes each. Truncated
	// says that the middle of one was left out.
	Stdout    string `json:"stdout"`
	Stderr    string `json:"stderr"`
	Truncated bool   `json:"truncated"`
	// Checksum, if Truncated, has the CRC-32 of all of each stream.
	Checksum string `json:"output_crc32,omitempty"`
	// Order says how the two streams alternated as they were read. Each entry counts the lines of Stdout and
	// then of Stderr so far. It is nil if no line of Stderr came before one of Stdout.
	Order [][2]int `json:"-"`

	// Restricted is true when there is a denial, whatever the exit code.
	Restricted bool     `json:"restricted"`
	Denials    []Denial `json:"denials"`
	// DenialsOmitted counts the denied calls that did not fit in Denials.
	DenialsOmitted int `json:"denials_omitted,omitempty"`

	// Elevation is the smallest grant that lets the denied calls through. It is
	// nil when nothing may be granted.
	Elevation *Grant `json:"elevation,omitempty"`

	// Granted is what a person allowed while the command waited.
	Granted *Grant `json:"granted,omitempty"`

	// Connections lists the attempts to reach allowed hosts.
	Connections []Connection `json:"connections,omitempty"`
	// ConnectionsOmitted counts those that did not fit in Connections.
	ConnectionsOmitted int `json:"connections_omitted,omitempty"`

	// Requests lists the HTTP requests to hosts that have a secret or a request rule.
	Requests []Request `json:"requests,omitempty"`
	// RequestsOmitted counts those that did not fit in Requests.
	RequestsOmitted int `json:"requests_omitted,omitempty"`

	// Changed lists what the command created, changed or removed: relative to
	// the workspace, or absolute outside it. Temp files and caches are left out.
	Changed []string `json:"changed"`
	// ChangedOmitted counts the changes that did not fit in Changed.
	ChangedOmitted int `json:"changed_omitted,omitempty"`

	// SetAside lists the new names of protected files that were changed in
	// spite of the boundary and were then moved out of the way.
	SetAside []string `json:"set_aside,omitempty"`

	// Conflicts lists changes that a backend with its own copy of the workspace could
	// not bring back, as this host's file had changed too or may have been moved to a denied
	// name. A new version has a name of its own.
	Conflicts []string `json:"conflicts,omitempty"`

	// Hints name what Cordon may have caused that is no denial, such as by how it started a skill's script.
	Hints []string `json:"hints,omitempty"`

	// Logs lists the log files that a scratch run wrote, and Kept is its folder if that was kept.
	Logs []Log  `json:"logs,omitempty"`
	Kept string `json:"kept,omitempty"`
	// LogsOmitted counts the log files that did not fit in Logs.
	LogsOmitted int `json:"logs_omitted,omitempty"`

	// Preview is set if the changes to the workspace were kept apart. Changed then lists those too.
	Preview *Preview `json:"preview,omitempty"`

	// Undo is set if the run changed files, or may have. It is nil for a preview.
	Undo *Undo `json:"undo,omitempty"`

	// Left is set if the command left processes behind in a lasting sandbox.
	Left Left `json:"left,omitempty"`

	// TrailReplaced says that the state folder was deleted or replaced during the run.
	// The run is on record in the audit trail that is there now.
	TrailReplaced bool `json:"trail_replaced,omitempty"`

	Enforcement Enforcement `json:"enforcement"`
	Usage       Usage       `json:"usage"`
}

// Op is the kind of thing that a command tried to do.
type Op string

// The operations that a boundary can deny.
const (
	OpRead    Op = "read"
	OpWrite   Op = "write"   // any change to a file or a name
	OpConnect Op = "connect" // the target is HOST:PORT
	OpRequest Op = "request" // the target is METHOD HOST:PORT/PATH
	OpSocket  Op = "socket"  // the target is a unix socket's path, or @NAME
	OpSystem  Op = "system"  // a call that no policy allows; the target is a name such as mount or i386
	OpEnv     Op = "env"     // the target is the name of a variable that the command did not get
)

// OnPath reports whether the operation's targets are paths.
func (op Op) OnPath() bool { return op == OpRead || op == OpWrite || op == OpSocket }

// Evidence says how a backend knows of a denial.
type Evidence string

// The kinds of evidence.
const (
	EvidenceObserved Evidence = "observed" // the backend saw the call
	// EvidenceInferred is a forbidden change among the files that came back or, on Windows and
	// for [OpEnv], a guess from the command's output, which the command can make up.
	EvidenceInferred Evidence = "inferred"
)

// A Rule names the part of the policy that stopped a call.
type Rule string

// The rules for files.
const (
	RuleOutside   Rule = "outside-workspace" // a write to a place that the policy does not open
	RuleReadOnly  Rule = "read-only"         // a write to the workspace under [ModeReadOnly]
	RuleProtected Rule = "protected"         // [Files.Protect], or git's hooks and settings
	RuleHidden    Rule = "hidden"            // [Files.Hide], or hidden by rule
	RuleSealed    Rule = "sealed"            // Cordon's own state, settings or binary
	RuleUnlisted  Rule = "unlisted"          // under [ReadListed]
	RuleHostTemp  Rule = "host-temp"         // a file of the host's /tmp, which the private one covers
	RuleDevice    Rule = "device"            // a device node, which no grant opens
	RuleSetID     Rule = "set-id"            // setting the set-user-ID or set-group-ID bit, under any grant
	// RuleNewProgram is for a program that came too late in the run for a Landlock rule. No policy lifts it.
	RuleNewProgram Rule = "new-program"
)

// The rules for connections and sockets.
const (
	RuleNetwork        Rule = "network"         // a host that is not in [Network.Hosts]
	RulePrivateAddress Rule = "private-address" // an allowed name that leads to an address that is not public
	RuleNotTCP         Rule = "not-tcp"         // another protocol, which no grant opens
	RuleHostSocket     Rule = "host-socket"     // a unix socket of the host that is not in [Network.Sockets]
)

// The rules for hosts that have a secret or a request rule. Only the first can be lifted by a grant.
const (
	RuleRequest   Rule = "request-rules" // a request that [Network.Requests] does not name
	RuleAmbiguous Rule = "ambiguous"     // one that is malformed, or that a server could read in another way
	RulePlainHTTP Rule = "plain-http"    // one that would carry a secret without TLS
	RuleNotHTTP   Rule = "not-http"      // a connection that speaks another protocol to a host with request rules
)

// The rules for [OpSystem] and [OpEnv].
const (
	RuleFilter   Rule = "syscall-filter" // which no grant opens
	RuleWithheld Rule = "withheld"       // a variable of the [Host] that is not in [Policy.Env]
)

// A Denial is a call that the policy stopped and that would have worked
// without it.
type Denial struct {
	Op Op `json:"op" jsonschema:"Such as read, write, connect, request, socket, env, or system, which no grant allows"`
	// Target is an absolute path with symlinks resolved, @NAME, HOST:PORT as the program asked for it, or a name.
	Target string `json:"target"`
	Rule   Rule   `json:"rule"`
	// Program is the first program that made the call.
	Program string `json:"program"`
	// OtherProgram is the latest other program that made it, if there was any.
	OtherProgram string   `json:"other_program,omitempty"`
	Count        int      `json:"count"`
	Evidence     Evidence `json:"evidence"`
}

// A Connection stands for the attempts to reach one host that went the same way.
type Connection struct {
	// Host is HOST:PORT as the program asked for it.
	Host string `json:"host"`
	// Address is what was dialled: ADDRESS:PORT, or "proxy HOST:PORT".
	Address string `json:"address,omitempty"`
	// Error says why the host was not reached, or did not get all. That is no denial.
	Error         string `json:"error,omitempty"`
	Count         int    `json:"count"`
	BytesSent     int64  `json:"bytes_sent"`
	BytesReceived int64  `json:"bytes_received"`
}

// A Request stands for the HTTP requests that went the same way.
type Request struct {
	Method string `json:"method"`
	// Host is HOST:PORT as the program asked for it. Path has no query.
	Host string `json:"host"`
	Path string `json:"path"`
	// Status is what the command got, or zero if it got no answer.
	Status int `json:"status"`
	// Refused says that Cordon gave that answer, and passed nothing on.
	Refused bool `json:"refused,omitempty"`
	// Secrets names those that were put in.
	Secrets []string `json:"secrets,omitempty"`
	Count   int      `json:"count"`
}

// A Log is the end of a file in a run's folder, or of its output.
type Log struct {
	// Path is relative to the folder, and empty for output.
	Path string `json:"path"`
	// Size is that of the whole file, or of the end of the output that is stored, in bytes.
	Size int64 `json:"size"`
	// Tail starts and ends between characters.
	Tail string `json:"tail"`
}

// Usage is what the command and its descendants used. MaxRSSBytes is that of the largest process.
type Usage struct {
	WallMS      int64 `json:"wall_ms"`
	CPUMS       int64 `json:"cpu_ms"`
	MaxRSSBytes int64 `json:"max_rss_bytes"`
}
