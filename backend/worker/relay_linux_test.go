package worker

import (
	"io"
	"net"
	"strings"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	wire "github.com/cordon-run/cordon/internal/worker/protocol"
)

// A relay stands between a requester and an honest server, and makes that answer wrongly.
type relay struct {
	// frame and message are on their way to the requester. A frame with no kind is dropped.
	frame   wire.Frame
	message wire.Message
	to      net.Conn
}

// through puts a relay in the rig's way.
func (r *rig) through(spoil func(*relay)) {
	path := fixture.Temp(r) + "/relay"
	listener, err := net.Listen("unix", path)
	fixture.Must(r, err)
	var relays sync.WaitGroup
	r.Cleanup(func() {
		_ = listener.Close()
		relays.Wait()
	})
	relays.Go(func() {
		for to, err := listener.Accept(); err == nil; to, err = listener.Accept() {
			relays.Go(func() { pass(to, strings.TrimPrefix(r.options.Address, "unix:"), spoil) })
		}
	})
	r.use(Options{Address: "unix:" + path, Token: fakeToken})
}

func pass(to net.Conn, server string, spoil func(*relay)) {
	defer to.Close()
	from, err := net.Dial("unix", server)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(from, to)
		_ = from.Close()
	}()
	for {
		x := &relay{to: to}
		if x.frame, err = wire.ReadFrame(from, func() int64 { return wire.MaxMessage }); err != nil {
			return
		}
		isMessage := x.frame.Kind == wire.KindMessage && bytejson.Unmarshal(x.frame.Body, &x.message) == nil
		if spoil(x); isMessage {
			x.frame.Body, _ = bytejson.Marshal(x.message)
		}
		if x.frame.Kind != 0 {
			_ = wire.WriteFrame(to, x.frame)
		}
	}
}

func onReady(spoil func(*wire.Ready, *relay)) func(*relay) {
	return func(x *relay) {
		if x.message.Ready != nil {
			spoil(x.message.Ready, x)
		}
	}
}

func onOutcome(spoil func(*wire.Outcome, *relay)) func(*relay) {
	return func(x *relay) {
		if x.message.Outcome != nil {
			spoil(x.message.Outcome, x)
		}
	}
}

func onResult(spoil func(*cordon.Result)) func(*relay) {
	return onOutcome(func(o *wire.Outcome, _ *relay) { spoil(&o.Result) })
}

// alsoChanged adds to the honest changes, which are a.txt and z.txt.
func alsoChanged(at int, e filetree.Entry) func(*relay) {
	return func(x *relay) {
		if c := x.message.Changes; c != nil {
			c.Folders[0] = append(c.Folders[0][:at:at], append([]filetree.Entry{e}, c.Folders[0][at:]...)...)
		}
	}
}

func emptyFile(path string) filetree.Entry {
	return filetree.Entry{Path: path, Kind: filetree.File, Mode: 0o644, Sum: "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"}
}

func proposes(grant cordon.Grant) func(*relay) {
	return onResult(func(r *cordon.Result) {
		r.Restricted, r.Elevation = true, &grant
		r.Denials = []cordon.Denial{{Op: cordon.OpWrite, Target: "/x", Rule: "protected", Count: 1, Evidence: cordon.EvidenceObserved}}
	})
}

func onDownload(spoil func(*relay)) func(*relay) {
	return func(x *relay) {
		if x.frame.Kind == wire.KindData && x.frame.Stream == wire.Download {
			spoil(x)
		}
	}
}

func flood(frames int) func(*relay) {
	return func(x *relay) {
		for i := 0; i < frames && x.frame.Kind == wire.KindData && x.frame.Stream == wire.Stdout; i++ {
			if wire.WriteFrame(x.to, wire.Frame{Kind: wire.KindData, Stream: wire.Stdout, Body: make([]byte, 1024)}) != nil {
				return
			}
		}
	}
}
