package protocol

import (
	"io/fs"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// Version changes with anything that an older side would misread.
const Version = 1

// A Message has one field set. They are in the order of a conversation.
type Message struct {
	Hello   *Hello   `json:"hello,omitempty"`
	Welcome *Welcome `json:"welcome,omitempty"`
	Request *Request `json:"request,omitempty"`
	// Want is left out by a worker that shares the requester's files.
	Want  *Want  `json:"want,omitempty"`
	Ready *Ready `json:"ready,omitempty"`
	// Start is the only message after which the command may have run.
	Start bool `json:"start,omitempty"`
	// Signal is a name such as SIGTERM, as the numbers differ between systems.
	Signal  string   `json:"signal,omitempty"`
	Cancel  bool     `json:"cancel,omitempty"`
	Outcome *Outcome `json:"outcome,omitempty"`
	// Changes is left out as Want is.
	Changes *Changes `json:"changes,omitempty"`
	// Failed can stand in for any message of the worker's, and is its last.
	Failed *Failed `json:"failed,omitempty"`
}

// Hello opens a conversation.
type Hello struct {
	Version int    `json:"version"`
	Token   string `json:"token,omitempty"`
	// Tenant chooses a part of the cache of contents. Only a pool's requesters have one.
	Tenant string `json:"tenant,omitempty"`
	// Only a child process heeds these: the names to bind, and the folders to look in.
	Names  []string `json:"names,omitempty"`
	Search string   `json:"search,omitempty"`
}

// Welcome announces the worker's interpreters.
type Welcome struct {
	Bindings []Binding `json:"bindings"`
}

// A Binding is the program that a name resolves to, and its SHA-256.
type Binding struct {
	Name string `json:"name"`
	Path string `json:"path"`
	Sum  string `json:"sum"`
}

// A Request is a run, in the requester's paths.
type Request struct {
	Command cordon.Command `json:"command"`
	Policy  cordon.Policy  `json:"policy"`
	// Input says that there is some, and Merged that both outputs are one stream.
	Input  bool `json:"input,omitempty"`
	Merged bool `json:"merged,omitempty"`
	// Folders lists the workspace and then each of the policy's copies.
	Folders [][]filetree.Entry `json:"folders,omitempty"`
	// Only a child process heeds these, which are the requester's own.
	Environ []string      `json:"environ,omitempty"`
	Umask   fs.FileMode   `json:"umask,omitempty"`
	Saving  cordon.Saving `json:"saving,omitzero"`
}

// Want asks for the contents that the worker lacks, on [Upload] and in this order.
type Want struct {
	Sums []string `json:"sums"`
}

// Ready says what the worker has prepared.
type Ready struct {
	Digests Digests `json:"digests"`
	// Places has where it keeps each of the request's folders.
	Places []string `json:"places,omitempty"`
	// Limits are those in force, after its defaults and its ceiling.
	Limits cordon.Limits `json:"limits"`
}

// Digests are what each side computes for itself.
type Digests struct {
	Files    string `json:"files"`
	Policy   string `json:"policy"`
	Plan     string `json:"plan"`
	Bindings string `json:"bindings"`
}

// An Outcome follows the last of the output, which its result leaves out.
type Outcome struct {
	Digests Digests       `json:"digests"`
	Result  cordon.Result `json:"result"`
	// Taken is how many bytes of its input the command read.
	Taken int64 `json:"taken,omitempty"`
}

// Changes has, for each folder, what its changed names now are. The content of
// each file follows on [Download].
type Changes struct {
	Folders [][]filetree.Entry `json:"folders"`
}

// Failed is a refusal, or else says what went wrong.
type Failed struct {
	Refusal *cordon.Refusal `json:"refusal,omitempty"`
	Reason  string          `json:"reason,omitempty"`
}

// ReasonCanceled is the [Failed.Reason] of a request that was canceled.
const ReasonCanceled = "context canceled"
