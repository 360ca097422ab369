package fleet

import (
	"crypto/rand"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestADeadWorkersRunIsLostAndTheQueueGoesOn(t *testing.T) {
	r := newRig(t, brisk)
	doomed := r.spawn(part{Slots: 1})
	running := r.start(waits)
	running.await(t, "up")
	queued := r.start("echo ran")
	r.queued(1)
	doomed.kill()
	other := r.spawn(part{})
	queued.prints("ran\n")
	running.fails(cordon.FailureLost, true, "")
	r.expect(other.count("preparing") == 1, "only the queued run", other.count("preparing"))
}

func TestARunThatWasBeingPreparedGoesToAnotherWorker(t *testing.T) {
	r := newRig(t, brisk)
	doomed := r.spawn(part{Stall: true})
	j := r.start("echo ran")
	doomed.await(t, "preparing")
	doomed.kill()
	r.spawn(part{})
	j.prints("ran\n")
}

func TestAPreparedRunGoesToAnotherWorker(t *testing.T) {
	r := newRig(t, brisk)
	doomed := r.spawn(part{})
	prepared, err := r.backend.Prepare(t.Context(), cordon.Command{Args: []string{"echo", "ran"}}, r.Policy())
	fixture.Must(t, err)
	defer prepared.Close()
	doomed.kill()
	fixture.Await(t, "the line's end", func() bool { return r.fleet.lines.Load() == 0 })
	r.spawn(part{})
	result, err := prepared.Run(t.Context())
	r.expect(err == nil && result.Stdout == "ran\n", "a run", result, err)
}

func TestAClaimedRunGoesToAnotherWorker(t *testing.T) {
	r := newRig(t, brisk)
	spy, err := r.fleet.nats.SubscribeSync(r.fleet.names.ticket("*", "*"))
	fixture.Must(t, err)
	j := r.start("echo ran")
	m, err := spy.NextMsg(time.Minute)
	fixture.Must(t, err)
	id := m.Subject[strings.LastIndexByte(m.Subject, '.')+1:]
	for _, want := range []string{claimAccepted, claimGone} {
		reply, err := r.fleet.nats.Request(r.fleet.names.claims(r.fleet.id), []byte(fixture.JSON(claim{Ticket: id, Line: rand.Text()})), time.Minute)
		r.expect(err == nil && string(reply.Data) == want, want, reply, err)
	}
	r.work(part{})
	j.prints("ran\n")
}

func TestAWorkerEndsTheRunOfADeadRequester(t *testing.T) {
	r := newRig(t, brisk)
	w := r.spawn(part{Slots: 1})
	running := r.spawn(part{Script: "echo up; sleep 3000"})
	running.await(t, "up")
	queued := r.spawn(part{Script: "true"})
	r.queued(1)
	queued.kill()
	running.kill()
	w.await(t, "ended")
	r.start("echo ran").prints("ran\n")
	fixture.Await(t, "the second end", func() bool { return w.count("ended") >= 2 })
	r.expect(w.count("preparing") == 2, "nothing for the dead one's ticket", w.count("preparing"))
}

func TestAVanishedRequestersTicketsCostFewClaims(t *testing.T) {
	r := newRig(t, brisk)
	r.queued(0)
	var claims transcript
	requester := rand.Text()
	_, err := r.fleet.nats.Subscribe(r.fleet.names.claims(requester), func(*nats.Msg) { _, _ = claims.Write([]byte("x")) })
	fixture.Must(t, err)
	for range 40 {
		fixture.Must(t, r.fleet.nats.Publish(r.fleet.names.ticket(requester, rand.Text()), nil))
	}
	r.queued(40)
	r.work(part{Slots: 1})
	r.queued(0)
	r.expect(claims.count("x") > 0 && claims.count("x") < 20, "few claims", claims.count("x"))
}

func TestRunsSurviveARestartOfNATS(t *testing.T) {
	for name, stop := range map[string]func(*rig){"with its store": func(r *rig) { r.nats.Stop() }, "without": func(r *rig) { r.nats.Wipe() }} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, pace{4 * time.Second, time.Minute, time.Minute})
			w := r.spawn(part{Slots: 1})
			running := r.start("echo up; read go; yes | head -c 2000000")
			running.await(t, "up")
			queued := r.start("echo ran")
			r.queued(1)
			running.release()
			stop(r)
			fixture.Await(t, "the loss", func() bool { return r.fleet.Ready() != nil })
			late := r.start("echo late")
			r.nats.Restart()
			<-running.done
			r.expect(running.err == nil && running.count("y\n") == 1000000, "all the output", running.err, running.count("y\n"))
			queued.prints("ran\n")
			late.prints("late\n")
			fixture.Await(t, "three ends", func() bool { return w.count("ended") >= 3 })
			r.expect(w.count("started") == 3, "three starts", w.count("started"))
		})
	}
}

func TestAWorkerDrains(t *testing.T) {
	r := newRig(t, steady)
	w := r.spawn(part{Drain: time.Hour})
	running := r.start(waits)
	running.await(t, "up")
	fixture.Must(t, w.Process.Signal(syscall.SIGTERM))
	w.await(t, "no more runs")
	queued := r.start(waits)
	r.queued(1)
	running.release()
	running.prints("up\ndown\n")
	fixture.Must(t, w.Wait())
	r.expect(w.count("preparing") == 1, "no new run")

	w = r.spawn(part{Drain: 50 * time.Millisecond})
	queued.await(t, "up")
	fixture.Must(t, w.Process.Signal(syscall.SIGTERM))
	queued.fails(cordon.FailureLost, true, "")
	fixture.Must(t, w.Wait())
}
