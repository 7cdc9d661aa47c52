package pack

import (
	"maps"
	"slices"

	"github.com/sluice/sluice/internal/pack/yamldoc"
)

// A Route sends the events whose kind it matches to a flow.
type Route struct {
	Match string `json:"match" doc:"An event kind, in which * stands for any text."`
	Target
	Also []Target `json:"also,omitempty" doc:"Further flows for the same events, each with its own order, retries and dead letters."`
}

// A Target is a flow, and how events are fed to it.
type Target struct {
	Flow     string   `json:"flow" doc:"The name of a flow in this pack."`
	When     string   `json:"when,omitempty" doc:"A formula over payload and event. An event for which it is false goes on to the next route."`
	Ordered  *bool    `json:"ordered,omitempty" doc:"False lets an object's events run side by side. Defaults to true."`
	Coalesce Duration `json:"coalesce,omitempty" doc:"Merge an object's consecutive events for this long after the first. Off unless set."`
	Retry    Retry    `json:"retry,omitzero" doc:"How failed runs are tried again."`
}

// Retry is a failure budget. Zero fields take their defaults.
type Retry struct {
	Attempts   int      `json:"attempts,omitempty" doc:"Tries before an event is dead. By default it is tried for 3 days."`
	Backoff    Duration `json:"backoff,omitempty" doc:"The wait after the first failure, which then doubles. Defaults to 1s."`
	MaxBackoff Duration `json:"maxBackoff,omitempty" doc:"The longest wait. Defaults to 10m."`
}

// RouteNames lists what a Target's condition sees.
func RouteNames() []string { return []string{"payload", "event"} }

const maxRoutes = 10_000

func checkRoutes(c checker, routes []Route) {
	if len(routes) > maxRoutes {
		c.failf("a pack may have %d routes at most", maxRoutes)
		return
	}
	ownedBy := map[string]int{}
	for i, route := range slices.Backward(routes) {
		ownedBy[route.Flow] = i
	}
	var earlier Patterns
	for i, route := range routes {
		route.check(c.at(i), ownedBy)
		// A pattern that matches another pattern's text matches all that it does.
		covers := slices.DeleteFunc(earlier.Matching(route.Match), func(j int) bool { return routes[j].When != "" })
		if earlier.Add(route.Match); len(covers) > 0 && route.Match != "" {
			c.at(i, "match").failf("is never reached, since routes[%d] (%q) takes all its events; move it up, or add its flow under that route's also",
				covers[0], routes[covers[0]].Match)
		}
	}
}

// check takes, for each flow that is a route's own, the first such route.
func (r Route) check(c checker, ownedBy map[string]int) {
	if r.Match == "" {
		c.at("match").failf(`is required; "*" matches every kind`)
	}
	r.Target.check(c)
	fed := map[string]bool{r.Flow: true}
	for i, also := range r.Also {
		also.check(c.at("also", i))
		if fed[also.Flow] {
			c.at("also", i, "flow").failf("this route already feeds %q", also.Flow)
		} else if owner, ok := ownedBy[also.Flow]; ok && also.Flow != "" {
			// Routes' own flows share one order, and each further flow has another.
			c.at("also", i, "flow").failf("%q is also the flow of routes[%d], so an object's events could reach it out of order; "+
				"put it under flow in every route or under also in every route, or give one of them a copy with another name", also.Flow, owner)
		}
		fed[also.Flow] = true
	}
}

func (t Target) check(c checker) {
	if _, ok := c.pack.Flows[t.Flow]; t.Flow == "" {
		c.at("flow").failf("is required")
	} else if !ok {
		c.at("flow").failf("no flow is named %q%s", t.Flow, yamldoc.Suggest(t.Flow, maps.Keys(c.pack.Flows)))
	}
	checkFormula(c.at("when"), t.When, RouteNames())
	if t.Coalesce > 0 && t.Ordered != nil && !*t.Ordered {
		c.at("coalesce").failf("merges an object's events in order, so it cannot go with ordered: false")
	}
	if t.Retry.Attempts < 0 {
		c.at("retry", "attempts").failf("cannot be negative")
	}
	if t.Retry.MaxBackoff > 0 && t.Retry.Backoff > t.Retry.MaxBackoff {
		c.at("retry", "maxBackoff").failf("cannot be less than backoff")
	}
}
