package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/sluice/sluice/internal/concur"
)

const (
	garbageEvery = 300 * time.Millisecond
	// maxMessage is a stock server's limit on a message with its headers.
	maxMessage = 1 << 20
)

// A server stores these as they come, and its clients give them a meaning.
var (
	oddHeaderNames = []string{
		"Status", "Description", "Nats-Stream", "Nats-Subject", "Nats-Sequence", "Nats-Last-Sequence",
		"Nats-Time-Stamp", "Nats-Num-Pending", "Nats-Pin-Id", "Nats-Consumer-Stalled",
		"traceparent", "Content-Encoding",
	}
	oddHeaderValues = []string{
		"", "100", "204", "404", "408", "409", "503", "-1", "gzip", "Idle Heartbeat", "\xff",
		strings.Repeat("h", 15_000),
	}
)

func oddHeaders(random *rand.Rand) nats.Header {
	header := nats.Header{}
	for range random.IntN(4) {
		header.Add(oneOf(random, oddHeaderNames...), oneOf(random, oddHeaderValues...))
	}
	return header
}

// garbage returns a producer's message that is no event, of any size that a server takes.
func garbage(random *rand.Rand) *nats.Msg {
	m := nats.NewMsg(oneOf(random, "sluice.in.chaos", "sluice.in.chaos.plain", "sluice.in.nobody", "sluice.in.No!.a.b"))
	m.Header = oddHeaders(random)
	size := oneOf(random, 0, 0, 1+random.IntN(100), 1+random.IntN(100), 1<<random.IntN(20), maxMessage)
	unit := oneOf(random, "x", "\x00", "\xff\xfe", "[", `{"kind":`)
	m.Data = []byte(strings.Repeat(unit, size/len(unit)+1))[:min(size, maxMessage-m.Size())]
	return m
}

// litter publishes garbage until stop ends, and returns how much was acknowledged.
func (r *rig) litter(stop context.Context, seed uint64) (acknowledged int) {
	random := rand.New(rand.NewPCG(seed, garbageDraws))
	for concur.Sleep(stop, garbageEvery) {
		attempt, cancel := context.WithTimeout(context.WithoutCancel(stop), sendTimeout)
		_, err := r.js.PublishMsg(attempt, garbage(random))
		cancel()
		if err == nil {
			acknowledged++
		}
	}
	return acknowledged
}

// judgeGarbage wants a letter for each acknowledged piece. There may be more,
// since a publish can be stored and yet fail.
func judgeGarbage(acknowledged, letters int) []breach {
	if letters >= acknowledged {
		return nil
	}
	detail := fmt.Sprintf("%d messages were acknowledged, and there are %d letters", acknowledged, letters)
	return []breach{{promise: garbageIsKept, detail: detail}}
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
