package schedule

import (
	"github.com/sluice/sluice/internal/share"
	"github.com/sluice/sluice/pipeline/internal/attempt"
)

// maxSuspects bounds the suspects that run at once, which the next crash would all blame.
const maxSuspects = 64

// A suspect is a queue whose head was running each time that its process died,
// and that has leave to run again.
type suspect struct {
	queue *queue
	alone bool
}

// suspects gives that leave: to one suspect in each lane, within the lane's
// share, and to only one at a time of those that one more crash would condemn.
type suspects struct {
	line     share.Turns
	slots    *share.Ledger
	oneAlone bool
}

func newSuspects() suspects { return suspects{slots: share.NewLedger(maxSuspects)} }

// next returns the place in l.suspects of the first that may have leave, or -1.
func (s *suspects) next(l *lane) int {
	return l.suspects.Index(func(q *queue) bool { return !s.oneAlone || q.state().Strikes < attempt.AloneAt })
}

// grant gives leave to a suspect of the lane whose turn it is. It returns that lane, or nil.
func (s *suspects) grant(lanes map[share.Key]*lane) *lane {
	for s.line.Len() > 0 {
		key, found := s.line.NextIf(s.slots.AdmitsAny, func(key share.Key) bool {
			l := lanes[key]
			return l == nil || l.suspects.Len() == 0 || s.slots.Admits(key) && s.next(l) >= 0
		})
		if !found {
			break
		}
		l := lanes[key]
		if l == nil || l.suspects.Len() == 0 || l.suspect != nil {
			continue
		}
		q := l.suspects.Remove(s.next(l))
		l.suspect = &suspect{queue: q, alone: q.state().Strikes >= attempt.AloneAt}
		s.oneAlone = s.oneAlone || l.suspect.alone
		s.slots.Add(key, +1)
		return l
	}
	return nil
}

// revoke ends q's leave, if it has one.
func (s *suspects) revoke(q *queue) {
	l := q.lane
	if l.suspect == nil || l.suspect.queue != q {
		return
	}
	s.oneAlone = s.oneAlone && !l.suspect.alone
	s.slots.Add(l.key, -1)
	l.suspect = nil
}
