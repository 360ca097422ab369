package cordon

import "time"

// A Policy says what a command may do. Start from [DefaultPolicy]: in the zero
// value nothing is writable and only system folders and the workspace are readable.
//
// A path is absolute, starts with "~/", or is relative to the workspace. It
// covers everything below it, and the longest path that matches decides. On
// the very same path, Write and Read lift Hide and Protect.
type Policy struct {
	// Workspace is the folder that the command works in. It cannot be the home
	// folder or above it.
	Workspace string  `json:"workspace"`
	Mode      Mode    `json:"mode"`
	Files     Files   `json:"files"`
	Network   Network `json:"network"`

	// Env names the variables of the [Host] that the command gets. A trailing
	// * matches any ending, except in a name that looks like a secret's.
	Env []string `json:"env"`

	Limits  Limits  `json:"limits"`
	Observe Observe `json:"observe"`

	// Ignore lists denials that are left out of results. They are still enforced.
	Ignore []Noise `json:"ignore"`

	// Ceiling is the most that an approval can add. Writing to a hidden place
	// fits under it only if Ceiling.Write names that place or a path inside it.
	// In Ceiling.Hosts, * is every host but link-local and metadata addresses.
	// A request fits under it if its host does.
	Ceiling Grant `json:"ceiling"`

	// Ask makes a blocked call wait while a person decides on it.
	Ask bool `json:"ask"`

	// RefuseMissing refuses a run that would lack any guarantee. See [Enforcement.Missing].
	RefuseMissing bool `json:"refuse_missing,omitempty"`

	// AcceptUnconfined lists what a person accepts that a host leaves open, whatever
	// the rest of the policy says: "reads", "network" and "removals". The local
	// backend on Windows refuses to run without it. No other looks at it.
	AcceptUnconfined []string `json:"accept_unconfined,omitempty"`

	// Sandbox, if not empty, names the lasting [Sandbox] to run in.
	Sandbox string `json:"sandbox,omitempty"`

	// Hooked marks an agent's shell text, whose sandbox is its session's. Once that
	// has ended, an elevation or a replay does without it.
	Hooked bool `json:"hooked,omitempty"`

	// Host is whom the command runs for. Nil means this process. It is for backends:
	// a runner fills in its own, and refuses any other.
	Host *Host `json:"-"`
}

// Mode says whether the workspace is writable.
type Mode string

// The modes. Empty means [ModeReadOnly]. The private temp folder and the tool
// caches are writable in both.
const (
	ModeReadOnly       Mode = "read-only"
	ModeWorkspaceWrite Mode = "workspace-write"
)

// ReadScope says what is readable besides the places that a policy lists.
type ReadScope string

// The read scopes. Empty means [ReadListed].
const (
	ReadListed ReadScope = "listed" // system folders only
	ReadAll    ReadScope = "all"    // all that the user can read, less the hidden places
)

// Observe says which denials are reported. The mounts are the same at each level, but the
// broker also does part of the enforcing. With [ObserveOff], git's main config and protected
// files cannot change at all, a protected file that is made during the run is set aside
// afterwards, and no call waits for [Policy.Ask]. With [ObserveWrites] no read does.
type Observe string

// The levels of observation. Empty means [ObserveAll].
const (
	ObserveAll    Observe = "all"
	ObserveWrites Observe = "writes" // all but reads
	ObserveOff    Observe = "off"
)

// Files is the part of a policy that covers the file system.
type Files struct {
	ReadScope ReadScope `json:"read_scope"`
	Write     []string  `json:"write"`
	Read      []string  `json:"read"`

	// Hide lists places that can be neither read nor written, and Protect places
	// that cannot be changed or created. Both take the patterns of
	// [path/filepath.Match], and ** for any number of directories. Patterns are
	// expanded when the run starts.
	//
	// Every policy also hides by rule: what is private among the home directory's
	// dot entries, and the .env files there and beside the workspace. Settings
	// files such as ~/.npmrc are shown with their secrets masked.
	Hide    []string `json:"hide"`
	Protect []string `json:"protect"`

	// Mask lists files, with patterns as for Hide, that are read with stand-ins for their secret values and
	// cannot be changed. It opens nothing that is hidden. A backend that cannot mask a file hides it.
	Mask []string `json:"mask,omitempty"`

	// Seal lists hidden places that no other rule and no approval can open.
	Seal []string `json:"seal"`

	// Copies lists folders that stand in for others. No other rule applies inside one.
	Copies []Copy `json:"copies,omitempty"`

	// MovedFrom is the project that the workspace stands in for, as in a scratch run.
	// What would be hidden or masked by rule for a command there stays so.
	MovedFrom string `json:"moved_from,omitempty"`
}

// A Copy shows the host's folder Source at Path, and lets the command change it.
// What the host has at Path is neither seen nor changed. Both are absolute, with
// no links. Path is a folder that the command could read, or lies below /dev/shm.
type Copy struct {
	Path   string `json:"path"`
	Source string `json:"source"`
}

// Network is the part of a policy that covers connections. A command always
// has a loopback and unix sockets of its own.
type Network struct {
	// Hosts lists what the command may reach over TCP: a name, *.domain, an
	// address or a range such as 10.0.0.0/8, each on all ports or with :PORT, or
	// a preset such as @npm. localhost is the host's own loopback.
	Hosts []string `json:"hosts"`
	// Resolve pins names, as NAME=ADDRESS. It allows no name. An allowed name
	// that is not pinned may lead only to addresses that are public or in Hosts.
	Resolve []string `json:"resolve"`
	// Sockets lists the paths of the host's unix sockets that it may use.
	Sockets []string `json:"sockets"`

	// Requests lists HTTP requests as METHOD HOST[:PORT]/PATH, or a preset such as @npm:download. A rule
	// allows its host, which then takes only the requests that rules name, even if it is in Hosts.
	// * is any method or one segment of the path, and a final ** is any ending.
	Requests []string `json:"requests,omitempty"`
	// GrantedRequests are what approvals add. They allow as Requests do, and close nothing.
	GrantedRequests []string `json:"granted_requests,omitempty"`
	// Secrets are what it can send to some hosts without seeing them.
	Secrets []Secret `json:"secrets,omitempty"`
}

// Limits bounds a run. A zero field takes the default given for it.
type Limits struct {
	// Timeout bounds the wall time. Default: none.
	Timeout time.Duration `json:"timeout_ns"`
	// Grace is how long a command has to end once it is told to. Default: 2 s.
	Grace time.Duration `json:"grace_ns"`
	// Memory bounds the bytes that all processes hold together. Default: three
	// quarters of the host's.
	Memory int64 `json:"memory"`
	// MaxProcs bounds processes and threads together. Default: 4096.
	MaxProcs int `json:"max_procs"`
	// MaxOutput is how many bytes of each stream a result keeps. Default: 1 MiB.
	MaxOutput int64 `json:"max_output"`
	// MaxTotalOutput ends a run that prints more bytes than this. Default: none.
	MaxTotalOutput int64 `json:"max_total_output"`
}

// Noise describes denials that are known to be harmless.
type Noise struct {
	Op Op `json:"op"`
	// Target is a path pattern, which also covers what is below it and may start
	// with "**/" to match at any depth. For [OpConnect] it is a pattern for HOST:PORT.
	Target string `json:"target"`
	// Programs limits the entry to programs of these names, and extends it to
	// the folders that they make on the way to Target. Empty means any program.
	Programs []string `json:"programs,omitempty"`
	// Under limits the entry to programs of these names and their descendants. Only Linux can tell.
	Under []string `json:"under,omitempty"`
	// UnlessFailed reports the denial after all if the command fails and nothing else was denied.
	// It outranks an entry without it. Other systems than Linux always report the denial.
	UnlessFailed bool `json:"unless_failed,omitempty"`
}
