package cordon

// Activity is a batch of what a run's processes have been denied and have reached. Its entries are as in a
// [Result], and count only what came after the batch before. A connection's bytes come when it ends, so
// its Count can be zero.
type Activity struct {
	// Background says that the command had ended, and the processes were those that it left in a lasting sandbox.
	Background bool `json:"background,omitempty"`

	Denials            []Denial     `json:"denials,omitempty"`
	DenialsOmitted     int          `json:"denials_omitted,omitempty"`
	Connections        []Connection `json:"connections,omitempty"`
	ConnectionsOmitted int          `json:"connections_omitted,omitempty"`
	Requests           []Request    `json:"requests,omitempty"`
	RequestsOmitted    int          `json:"requests_omitted,omitempty"`
}

// Empty reports whether nothing is listed or omitted.
func (a Activity) Empty() bool {
	listed := len(a.Denials) + len(a.Connections) + len(a.Requests)
	return listed+a.DenialsOmitted+a.ConnectionsOmitted+a.RequestsOmitted == 0
}

// A Trail names an audit trail in a state directory, for a process that records after its caller has gone.
type Trail struct {
	Dir    string `json:"dir"`
	Tenant string `json:"tenant"`
}
