// Package hostcheck says what this host can enforce, and what to do where it cannot.
package hostcheck

// A Finding is one fact about the host.
type Finding struct {
	Name string `json:"name"`
	// OK is false where commands will be refused.
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Hint   string `json:"hint,omitempty"`
}
