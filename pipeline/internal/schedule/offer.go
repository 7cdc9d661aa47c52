package schedule

import "time"

// An offer is what a lane can start, as far as it and its flow are concerned.
type offer struct {
	// now says that it can start a try of kind, or its suspect.
	now, suspect bool
	kind         tryKind
	// parks says that only the flow's breaker keeps it from a try of kind.
	parks bool
	// later is when the lane's own breaker will allow more, or zero.
	later time.Time
}

// firstStep is where the lane's runs begin.
func (l *lane) firstStep() Step {
	if l.flow.spec.ReadAhead > 0 {
		return Read
	}
	return Invoke
}

func (s *shares) offer(l *lane, now time.Time) (o offer) {
	if l.suspect != nil && l.suspect.queue.status == ready {
		// Suspects go one by one anyway, and must not wait while they hold up others.
		return offer{now: true, suspect: true, kind: kindOf(l.suspect.queue.state())}
	}
	if l.active >= l.window.size+l.flow.spec.ReadAhead {
		return o
	}
	for _, kind := range l.kinds() {
		if l.ready[kind].Len() == 0 {
			continue
		}
		at, ok := l.breaker.earliest(kind, s.laneOverdrawn(l), l.active)
		switch {
		case !ok:
		case at.After(now):
			o.later = soonest(o.later, at)
		case s.flowAllows(l.flow, kind, now):
			o.now, o.kind = true, kind
			return o
		case !o.parks || kind < o.kind:
			o.parks, o.kind = true, kind
		}
	}
	return o
}

// take begins the run that l has offered.
func (s *shares) take(l *lane, o offer, now time.Time) *Run {
	if o.suspect {
		return s.begin(l.suspect.queue, o.kind)
	}
	l.breaker.started(o.kind, s.laneOverdrawn(l), now)
	l.flow.breaker.started(o.kind, s.flowOverdrawn(l.flow), now)
	l.lastKind = o.kind
	if o.kind == retry {
		l.lastRetry = now
	}
	return s.begin(l.ready[o.kind].PopFront(), o.kind)
}

func (s *shares) flowAllows(f *flow, kind tryKind, now time.Time) bool {
	at, ok := f.breaker.earliest(kind, s.flowOverdrawn(f), f.active)
	return ok && !at.After(now)
}

// nextUnparking returns when f must next look at its parked lanes, or the zero time.
func (s *shares) nextUnparking(f *flow, now time.Time) (next time.Time) {
	for _, kind := range allKinds {
		if f.parked[kind].Len() == 0 {
			continue
		}
		at, _ := f.breaker.earliest(kind, s.flowOverdrawn(f), f.active)
		if !at.After(now) {
			at = now.Add(recheckEvery)
		}
		next = soonest(next, at)
	}
	return next
}
