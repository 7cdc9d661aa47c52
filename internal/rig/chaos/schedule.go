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

// Losing the leader of one of these stops the path from webhook to flow.
var vitalStreams = []string{"SLUICE_INBOX", "SLUICE_EVENTS", "SLUICE_WAITING", "KV_SLUICE_STATE"}

// roles is in the order of a rolling restart.
var roles = []role{flowrunner, dispatch, ingest, natsServer}

// A saboteur harms a rig, mends it, and keeps a list of its faults.
type saboteur struct {
	rig    *rig
	mu     sync.Mutex
	faults faults
}

// follow carries out a seed's schedule. First each role has faults of its own,
// side by side with the others'. Then everything is restarted: for an odd seed
// in turn, and for an even one all at once, by a power cut.
func (s *saboteur) follow(ctx context.Context, seed uint64) error {
	group, harming := errgroup.WithContext(ctx)
	for i, role := range roles {
		random := rand.New(rand.NewPCG(seed, faultDraws+uint64(i)))
		group.Go(func() error { return s.harass(harming, role, random) })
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
	for planned := time.Duration(0); planned < pastLease-3*time.Second; {
		harm := oneOf(random, kill, powerLoss(role), freeze, terminate)
		victim := oneOf(random, s.rig.replicas[role]...)
		pause, lasts := time.Second+upTo(random, 3*time.Second), upTo(random, 3*time.Second)
		if harm == freeze && planned == 0 { // a later one is too short for a takeover
			lasts += pastLease
		}
		planned += pause + lasts
		concur.Sleep(ctx, pause)
		if role == natsServer {
			leader, err := s.rig.leaderOf(ctx, oneOf(random, vitalStreams...))
			if err != nil {
				return err
			}
			victim = leader
		}
		if err := s.inflict(ctx, harm, role, victim, lasts); err != nil {
			return err
		}
	}
	return nil
}

// powerLoss is what the loss of its machine's power does to a role. Sluice's own
// processes store nothing but a cache.
func powerLoss(of role) harm {
	if of == natsServer {
		return powerCut
	}
	return kill
}

func upTo(random *rand.Rand, d time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(d)))
}

func (s *saboteur) restartInTurn(ctx context.Context) error {
	for _, role := range roles {
		for _, victim := range s.rig.replicas[role] {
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
		for _, victim := range s.rig.replicas[role] {
			group.Go(func() error { return s.inflict(ctx, powerLoss(role), role, victim, 500*time.Millisecond) })
		}
	}
	return group.Wait()
}

// inflict harms a process, and after a time brings it back and waits until it is ready.
func (s *saboteur) inflict(ctx context.Context, harm harm, role role, p *fleet.Process, lasts time.Duration) error {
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
	var err error
	switch harm {
	case powerCut:
		err = p.CutPower()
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
func (s *saboteur) story() faults {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.SortedFunc(slices.Values(s.faults), func(a, b fault) int { return a.began.Compare(b.began) })
}
