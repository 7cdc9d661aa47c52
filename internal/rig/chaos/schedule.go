package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/rig/fleet"
)

// A harm is what is done to a process.
type harm string

const (
	kill      harm = "kill -9"
	freeze    harm = "SIGSTOP"
	terminate harm = "SIGTERM"
)

// A fault is a harm to one process, from its start until that is ready again.
type fault struct {
	harm         harm
	role         role
	victim       string // the process's name
	began, ended time.Time
}

// pastLease is longer than the others wait for a silent replica.
const pastLease = 11 * time.Second

// Losing the leader of one of these stops the path from webhook to flow.
var vitalStreams = []string{"SLUICE_INBOX", "SLUICE_EVENTS", "SLUICE_WAITING", "KV_SLUICE_STATE"}

// roles is in the order of a rolling restart.
var roles = []role{flowrunner, dispatch, ingest, natsServer}

// A saboteur harms a rig, mends it, and keeps a list of its faults.
type saboteur struct {
	*rig
	mu     sync.Mutex
	faults []fault
}

// follow carries out a seed's schedule. First each role has faults of its own,
// side by side with the others'. Then everything is restarted: for an odd seed
// in turn, and for an even one all at once, by kill -9.
func (s *saboteur) follow(ctx context.Context, seed uint64) error {
	group, harming := errgroup.WithContext(ctx)
	for i, role := range roles {
		group.Go(func() error { return s.harass(harming, role, rand.New(rand.NewPCG(uint64(i), seed))) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if seed%2 == 1 {
		return s.restartInTurn(ctx)
	}
	return s.restartAtOnce(ctx)
}

// harass harms one of a role's processes at a time, for about pastLease.
func (s *saboteur) harass(ctx context.Context, role role, random *rand.Rand) error {
	upTo := func(d time.Duration) time.Duration { return time.Duration(random.Int64N(int64(d))) }
	for planned := time.Duration(0); planned < pastLease-3*time.Second; {
		harm := []harm{kill, kill, freeze, terminate}[random.IntN(4)]
		victim := s.replicas[role][random.IntN(len(s.replicas[role]))]
		pause, lasts := time.Second+upTo(3*time.Second), upTo(3*time.Second)
		if harm == freeze && planned == 0 { // a later one is too short for a takeover
			lasts += pastLease
		}
		planned += pause + lasts
		concur.Sleep(ctx, pause)
		if role == natsServer {
			var err error
			if victim, err = s.leaderOf(ctx, vitalStreams[random.IntN(len(vitalStreams))]); err != nil {
				return err
			}
		}
		if err := s.inflict(ctx, harm, role, victim, lasts); err != nil {
			return err
		}
	}
	return nil
}

func (s *saboteur) restartInTurn(ctx context.Context) error {
	for _, role := range roles {
		for _, victim := range s.replicas[role] {
			if err := s.inflict(ctx, terminate, role, victim, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *saboteur) restartAtOnce(ctx context.Context) error {
	var group errgroup.Group
	for _, role := range roles {
		for _, victim := range s.replicas[role] {
			group.Go(func() error { return s.inflict(ctx, kill, role, victim, 500*time.Millisecond) })
		}
	}
	return group.Wait()
}

// inflict harms a process, and after a time brings it back and waits until it is ready.
func (s *saboteur) inflict(ctx context.Context, harm harm, role role, p *fleet.Process, lasts time.Duration) (err error) {
	began := time.Now()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.faults = append(s.faults, fault{harm, role, p.Name, began, time.Now()})
	}()
	select {
	case <-p.Exited():
		return fmt.Errorf("%s exited by itself", p.Name)
	default:
	}
	switch harm {
	case kill:
		p.Kill()
	case terminate:
		err = p.Stop(ctx)
	case freeze:
		p.Freeze()
	}
	concur.Sleep(ctx, lasts)
	if harm == freeze {
		p.Thaw()
	} else if err == nil {
		err = p.Start()
	}
	if err != nil {
		return err
	}
	return p.AwaitReady(ctx)
}

// story lists the faults so far, oldest first.
func (s *saboteur) story() []fault {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(slices.Values(s.faults), func(a, b fault) int { return a.began.Compare(b.began) })
}
