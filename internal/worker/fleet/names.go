package fleet

import "regexp"

var (
	fleetName = regexp.MustCompile(`^[a-z0-9-]{1,64}$`)
	topicName = regexp.MustCompile(`^[a-z0-9]+(\.[a-z0-9]+)*$`)
	// An ID from a message becomes part of a subject, so it must be no more than one word.
	randomID = regexp.MustCompile(`^[A-Z2-7]{26,64}$`)
)

// names are a fleet's subjects.
// The third word says who listens, so that an account's permissions can tell the roles apart.
type names string

func (n names) under(rest string) string { return "cordon." + string(n) + "." + rest }

func (n names) stream() string { return "cordon-" + string(n) }

func (n names) ticket(requester, id string) string { return n.under("ticket." + requester + "." + id) }

func (n names) claims(requester string) string  { return n.under("server.claim." + requester) }
func (n names) present(requester string) string { return n.under("server.present." + requester) }
func (n names) toServer(line string) string     { return n.under("server.line." + line) }

func (n names) roll() string                { return n.under("worker.roll") }
func (n names) toWorker(line string) string { return n.under("worker.line." + line) }
func (n names) workerInbox() string         { return n.under("worker.inbox") }

func (n names) topic(topic string) string { return n.under("peer.ask." + topic) }
func (n names) serverInbox() string       { return n.under("peer.inbox") }
