package edits

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Namespace is that of the pack which a [Trial] edits.
const Namespace = "edits"

// duties lists the flows of each event kind's route. A duty is what a flow does,
// and so what the destination knows it by, whatever the pack calls it.
var duties = map[string][]string{"order": {"bill", "ship", "tell"}, "user": {"copy", "greet"}}

var kinds = []string{"order", "user"}

// Each flow has these named steps, in this order.
const firstStep, lastStep = "first", "last"

type flow struct {
	duty    string
	renames int
}

func (f flow) name() string { return fmt.Sprint(f.duty, "-", f.renames) }

func dutyOf(flowName string) string {
	duty, _, _ := strings.Cut(flowName, "-")
	return duty
}

type route struct {
	kind    string
	flows   []flow // its `flow`, and then its `also`
	removed bool
}

// A pack is what the operator has made of the pack so far.
type pack struct {
	routes  []route
	removed bool
}

func newPack() *pack {
	p := &pack{}
	for _, kind := range kinds {
		r := route{kind: kind}
		for _, duty := range duties[kind] {
			r.flows = append(r.flows, flow{duty: duty})
		}
		p.routes = append(p.routes, r)
	}
	return p
}

// An Edit is a kind of change to a pack.
type Edit string

// The edits that a [Trial] can draw.
const (
	// Rename renames one flow of a route, and always the same one, so that
	// Sluice can tell where its waiting work goes.
	Rename Edit = "rename a flow"
	// RenameAll renames all of a route's flows, which leaves that to the operator.
	RenameAll   Edit = "rename a route's flows"
	Move        Edit = "move a flow between flow and also"
	Reorder     Edit = "reorder the routes and their also"
	RemoveRoute Edit = "remove a route"
	RemovePack  Edit = "remove the pack"
	// Restore puts back the pack and its routes.
	Restore Edit = "restore"
)

// Everyday holds the edits that never make a dead letter, the commoner ones twice.
var Everyday = []Edit{Rename, Rename, Move, Move, Reorder, RemoveRoute, RemovePack, Restore, Restore}

func (p *pack) edit(e Edit, random *rand.Rand) {
	p.removed = e == RemovePack
	r := &p.routes[random.IntN(len(p.routes))]
	switch e {
	case Rename:
		r.flows[slices.IndexFunc(r.flows, func(f flow) bool { return f.duty == duties[r.kind][0] })].renames++
	case RenameAll:
		for i := range r.flows {
			r.flows[i].renames++
		}
	case Move:
		i := 1 + random.IntN(len(r.flows)-1)
		r.flows[0], r.flows[i] = r.flows[i], r.flows[0]
	case Reorder:
		for _, r := range p.routes {
			slices.Reverse(r.flows[1:])
		}
		slices.Reverse(p.routes)
	case RemoveRoute:
		r.removed = true
	case Restore:
		for i := range p.routes {
			p.routes[i].removed = false
		}
	}
}

// nameOf returns what the pack now calls a duty's flow.
func (p *pack) nameOf(duty string) string {
	for _, r := range p.routes {
		for _, f := range r.flows {
			if f.duty == duty {
				return f.name()
			}
		}
	}
	return ""
}

const (
	packHead = "namespace: " + Namespace + `
signature: none
envelope:
  eventKind: .kind
  eventId: [.object, .version]
  rules: [{match: "*", objectKind: thing, sourceId: .object}]
credentials:
  destination: {baseUrl: %q, headers: {X-Runner: %s}}
routes:
  - {match: never, flow: never}
`
	retry    = "retry: {backoff: 50ms, maxBackoff: 200ms}"
	flowHead = "flows:\n  never: {steps: [{log: this route keeps the pack from being empty}]}\n"
	stepText = `      - name: %[1]s
        http:
          credential: destination
          method: POST
          path: /
          json: {step: %[1]s, flow: %[2]s, object: "{!event.sourceId}", version: "{!payload.version}"}
`
)

// yaml writes the pack, whose flows call url.
func (p *pack) yaml(url string) []byte {
	routes, flows := fmt.Appendf(nil, packHead, url, RunnerSecret), []byte(flowHead)
	for _, r := range p.routes {
		if r.removed {
			continue
		}
		routes = fmt.Appendf(routes, "  - match: %s\n    flow: %s\n    %s\n    also:\n",
			r.kind, r.flows[0].name(), retry)
		for _, f := range r.flows[1:] {
			routes = fmt.Appendf(routes, "      - {flow: %s, %s}\n", f.name(), retry)
		}
		for _, f := range r.flows {
			flows = fmt.Appendf(flows, "  %s:\n    steps:\n", f.name())
			flows = fmt.Appendf(flows, stepText, firstStep, f.name())
			flows = fmt.Appendf(flows, stepText, lastStep, f.name())
		}
	}
	return append(routes, flows...)
}
