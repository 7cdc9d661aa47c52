package journal

import (
	"bytes"
	"encoding/gob"
	"time"

	"github.com/sluice/sluice/pipeline"
)

// Version 1 of a checkpoint names no kind of wait. It has these fields instead.
type stateV1 struct {
	Due, WaitingSince time.Time
	WaitLimit         time.Duration
}

// absentLimitV1 is the limit by which version 1 knew a wait for an absent record.
const absentLimitV1 = 2 * time.Minute

// editionV1 stands for whatever routes the work of version 1 was planned by.
const editionV1 = 1

// migrateV1 completes c, which was decoded from a body of version 1. The
// WorkItems' clocks start anew, since version 1 counted time in which nothing ran.
func migrateV1(c *Checkpoint, body []byte) error {
	var old struct {
		Parked []struct{ State *stateV1 }
	}
	if err := gob.NewDecoder(bytes.NewReader(body)).Decode(&old); err != nil {
		return err
	}
	for i := range c.Classes {
		c.Classes[i].Edition = editionV1
	}
	for i, parked := range old.Parked {
		if parked.State != nil {
			c.Parked[i].State.Wait = parked.State.wait()
		}
	}
	return nil
}

func (s *stateV1) wait() pipeline.Wait {
	wait := pipeline.Wait{Due: s.Due}
	switch {
	case s.Due.IsZero():
	case s.WaitingSince.IsZero():
		wait.Kind = pipeline.WaitBackoff
	case s.WaitLimit == 0:
		wait.Kind = pipeline.WaitPlanned
	case s.WaitLimit == absentLimitV1:
		wait.Kind, wait.Limit = pipeline.WaitRecord, s.WaitLimit
	default:
		wait.Kind, wait.Limit = pipeline.WaitHeld, s.WaitLimit
	}
	return wait
}
