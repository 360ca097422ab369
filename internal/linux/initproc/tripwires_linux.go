package initproc

import (
	_ "unsafe" // for linkname

	"github.com/cordon-run/cordon/internal/linux/tripwire"
)

// openTripwires returns nil if this process can have none. It comes before the plan, as [tripwire.Open] must.
func (p *process) openTripwires() *tripwire.Server {
	if p.role == noNamespaces {
		return nil
	}
	server, _ := tripwire.Open() // the listener then sees the reads
	return server
}

// startTripwires mounts them if the plan and the host allow, and then gives the plan their filter.
func (p *process) startTripwires(server *tripwire.Server) {
	if server == nil {
		return
	}
	if len(p.plan.Tripwires.Filter) == 0 {
		server.Close()
		return
	}
	tripwires, socket, err := server.Start(p.plan.Tripwires, p.plan.Mounts)
	if err != nil {
		server.Close()
		return
	}
	p.tripwires, p.tripSocket = tripwires, socket
	p.plan.Filter = p.plan.Tripwires.Filter
	// An open that Landlock stops would not get as far as the server.
	if reads := &p.plan.Landlock.FileReads; reads.Limited() {
		reads.InView = append(reads.InView, tripwires.FileCovers()...)
	}
}

// withoutCollection is for a fork. A garbage collection would stop the tripwires' server and
// wait for the forking thread, which waits for the child's execve, which waits for that server.
func withoutCollection(fork func()) {
	defer setGCPercent(setGCPercent(-1))
	fork()
}

// setGCPercent is that of runtime/debug, whose import would put this package's init after that of every user of regexp.
//
//go:linkname setGCPercent runtime/debug.setGCPercent
func setGCPercent(percent int32) int32
