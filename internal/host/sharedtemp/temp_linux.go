package sharedtemp

import (
	"sync"
	"time"
)

const (
	// maxOffered bounds the mounts of one run, and maxNames what is remembered and looked at.
	maxOffered = 48
	maxNames   = 4096
)

// A Temp joins a sandbox's private /tmp to the host's. It is safe for concurrent use.
type Temp struct {
	host, own string
	// since is when the agent started. An older file is not its own.
	since  time.Time
	claims Claims

	mu sync.Mutex
	// exported has the inode that each name was given on the host, or zero for a directory.
	exported map[string]uint64
	// named were in a command's text, offered were shown to one, and told are those that the model has heard of.
	named, offered, told map[string]bool
}

// New takes the host's directory and the sandbox's, which lies below it.
func New(host, own string, since time.Time, claims Claims) *Temp {
	return &Temp{
		host:     host,
		own:      own,
		since:    since,
		claims:   claims,
		exported: map[string]uint64{},
		named:    map[string]bool{},
		offered:  map[string]bool{},
		told:     map[string]bool{},
	}
}
