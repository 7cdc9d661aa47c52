package control

import (
	"cmp"
	"context"

	"github.com/sluice/sluice/internal/intake/mapping"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

func (s *Service) pause(ctx context.Context, r PauseRequest) (*Pauses, error) {
	if err := s.checkPause(ctx, r.Pause); err != nil {
		return nil, err
	}
	return s.setPaused(ctx, r.Pause, true)
}

// resume may be repeated, but a slip must not pass for work that goes on again.
func (s *Service) resume(ctx context.Context, r PauseRequest) (*Pauses, error) {
	reply, err := s.setPaused(ctx, r.Pause, false)
	if err != nil || reply.Changed {
		return reply, err
	}
	overlap := func(a, b string) bool { return a == b || a == "" || b == "" }
	for _, p := range reply.Pauses {
		if p.Namespace == r.Namespace && overlap(p.Flow, r.Flow) && overlap(p.Account, r.Account) {
			return nil, notFound("%s is paused for flow %s and account %s; name that pause exactly to lift it",
				p.Namespace, cmp.Or(p.Flow, "(all)"), cmp.Or(p.Account, "(all)"))
		}
	}
	return reply, s.checkPause(ctx, r.Pause)
}

// checkPause refuses what no pack declares.
func (s *Service) checkPause(ctx context.Context, p pipeline.Pause) error {
	installed, err := s.installed(ctx, p.Namespace)
	if err != nil {
		return err
	}
	if _, declared := installed.Flows[p.Flow]; p.Flow != "" && !declared {
		return notFound("%s has no flow %q", p.Namespace, p.Flow)
	}
	if len(p.Account) > mapping.MaxIDBytes {
		return notFound("no account is longer than %d bytes", mapping.MaxIDBytes)
	}
	return nil
}

func (s *Service) setPaused(ctx context.Context, pause pipeline.Pause, paused bool) (*Pauses, error) {
	changed, err := s.Store.SetPaused(ctx, pause, paused)
	if err != nil {
		return nil, err
	}
	// Dispatchers poll for pauses. Prompting them makes it hold from the reply on.
	if _, err := gather[nothing](ctx, s, question{subject: askPauses, body: nothing{}, dispatchers: true}); err != nil {
		return nil, err
	}
	pauses, err := s.pauses(ctx)
	return &Pauses{Changed: changed, Pauses: pauses}, err
}

func (s *Service) pauses(ctx context.Context) ([]pipeline.Pause, error) {
	pauses, err := s.Store.Pauses(ctx)
	return append([]pipeline.Pause{}, pauses...), err
}

// installed returns a namespace's pack, even if it was applied a moment ago.
func (s *Service) installed(ctx context.Context, namespace string) (*pack.Pack, error) {
	if err := s.Packs.Refresh(ctx); err != nil {
		return nil, err
	}
	for _, p := range s.Packs.Packs() {
		if p.Namespace == namespace {
			return p, nil
		}
	}
	return nil, notFound("no pack is installed for namespace %s", namespace)
}
