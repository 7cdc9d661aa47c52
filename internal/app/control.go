package app

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/internal/pack"
	"github.com/sluice/sluice/pipeline"
)

// joinControl lets the control service see this process. worker is nil unless
// it dispatches.
func (a *App) joinControl(worker *pipeline.Worker) (*control.Peer, error) {
	process := control.Process{
		Name: a.name, Roles: a.cfg.Roles.names(), Store: a.store, Stats: a.observer.stats, Packs: a.connectors,
		Log: a.cfg.Log, MissingSecrets: a.missingSecrets, Worker: worker, Version: Version(),
	}
	peer, err := control.Join(process)
	if err == nil {
		a.onClose(peer.Close)
	}
	return peer, err
}

// startControl serves sluice.ctl.>, and keeps the Worker to the pauses.
func (a *App) startControl(ctx context.Context, worker *pipeline.Worker) (*control.Service, error) {
	peer, err := a.joinControl(worker)
	if err != nil {
		return nil, err
	}
	if err := peer.ApplyPauses(ctx); err != nil {
		return nil, err
	}
	a.background(func(ctx context.Context) {
		a.store.Loops().Every(ctx, refreshEvery, "read the pauses", peer.ApplyPauses)
	})
	service, err := peer.Serve()
	if err == nil {
		a.onClose(service.Close)
	}
	return service, err
}

func (r Roles) names() (names []string) {
	for name, plays := range map[string]bool{control.RoleIngest: r.Ingest, control.RoleDispatch: r.Dispatch, control.RoleFlowrunner: r.Flowrunner} {
		if plays {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// secretNames returns those of a pack that the roles may ask for.
func (r Roles) secretNames(p *pack.Pack) []string {
	var names []string
	if r.Ingest {
		names = p.SigningSecretNames()
	}
	if r.Dispatch {
		names = append(names, p.ReadSecretNames()...)
	}
	if r.Flowrunner {
		names = append(names, p.FlowSecretNames()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (a *App) missingSecrets(p *pack.Pack) []string {
	return slices.DeleteFunc(a.cfg.Roles.secretNames(p), func(name string) bool {
		_, err := a.secrets.Secret(name)
		return err == nil
	})
}
