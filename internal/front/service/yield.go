package service

// Yield gives up the turn of a run that has started and is meant to stay, as a server is.
// A few of those would hold up all of the tenant's others. It keeps its place in the queue.
func (r *Run) Yield() { r.leaveTurn() }
