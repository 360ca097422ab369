package fleet

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
)

// An end is one side of a line, driven step by step so that a seed repeats exactly.
type end struct {
	*line
	unsent, got []byte
	// inbound has the packets on their way here.
	inbound [][]byte
}

func (e *end) step(random *rand.Rand, other *end, faults float64) {
	switch random.IntN(12) {
	case 0, 1:
		n, _ := e.Write(e.unsent[:min(len(e.unsent), int(e.taken+window-e.written()), 1+random.IntN(3*maxPacket))])
		e.unsent = e.unsent[n:]
	case 2, 3:
		data := make([]byte, min(e.unread.Len(), 1+random.IntN(2*maxPacket)))
		if len(data) > 0 {
			n, _ := e.Read(data)
			e.got = append(e.got, data[:n]...)
		}
	case 4:
		e.silent, e.lingers = 0, 0 // silence has its own test
		e.tick(true)
	case 5, 6, 7:
		if raw, _ := e.next(); raw != nil && random.Float64() >= faults {
			other.inbound = append(other.inbound, raw)
		}
	default:
		if len(e.inbound) == 0 {
			return
		}
		i := 0
		if random.Float64() < faults {
			i = random.IntN(len(e.inbound))
		}
		if e.arrive(e.inbound[i]); random.Float64() >= faults {
			e.inbound = slices.Delete(e.inbound, i, i+1)
		}
	}
}

func TestALineDeliversEveryByteOnceAndInOrder(t *testing.T) {
	source := make([]byte, 4*window)
	_, _ = rand.NewChaCha8([32]byte{}).Read(source)
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		there, back, faults := source[:random.IntN(len(source))], source[random.IntN(len(source)):], float64(seed%5)/10
		a, b := &end{line: newLine(), unsent: there}, &end{line: newLine(), unsent: back}
		for steps := 0; b.err == nil || b.unread.Len() > 0; steps++ {
			a.step(random, b, faults)
			b.step(random, a, faults)
			if len(a.unsent) == 0 && len(a.got) == len(back) {
				_ = a.Close() // with bytes still on their way
			}
			if held := max(a.unread.Len(), a.unacked.Len(), b.unread.Len(), b.unacked.Len()); held > window || steps > 1e6 {
				t.Fatalf("seed %d: %d bytes are held after %d steps", seed, held, steps)
			}
		}
		if _, err := b.Read(nil); !bytes.Equal(b.got, there) || !bytes.Equal(a.got, back) || !errors.Is(err, io.EOF) {
			t.Fatalf("seed %d: got %d of %d bytes, %d of %d, and %v", seed, len(b.got), len(there), len(a.got), len(back), err)
		}
	}
}

func TestALineIsMorePatientWhileItIsOffline(t *testing.T) {
	for online, ticks := range map[bool]int{true: silentTicks, false: offlineTicks} {
		l := newLine()
		for range 3 {
			l.arrive(packet{}.encode())
			for range ticks {
				l.tick(online)
			}
		}
		if l.err != nil {
			t.Fatalf("it gave up early: %v", l.err)
		}
		l.tick(online)
		if _, err := l.Read(nil); !errors.Is(err, errSilent) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestALineIgnoresPacketsThatMakeNoSense(t *testing.T) {
	l := newLine()
	l.arrive([]byte("short"))
	for _, p := range []packet{{received: 1, data: []byte("x")}, {read: 1, data: []byte("x")}, {offset: 1<<64 - 1, data: []byte("xx")}, {data: make([]byte, window+1)}} {
		l.arrive(p.encode())
	}
	if l.arrive(packet{data: []byte("sound")}.encode()); l.unread.String() != "sound" {
		t.Fatalf("got %.100q", l.unread.String())
	}
}
