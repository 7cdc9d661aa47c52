package api

import (
	"github.com/sluice/sluice/pipeline"
)

// The operations on pauses.
var (
	OpPause = Operation[PauseRequest, Pauses]{
		Name: "pause", Description: "Stop runs of a namespace, flow or account",
		Example: `{"namespace":"crm","flow":"sync"}`,
	}
	OpResume = Operation[PauseRequest, Pauses]{
		Name: "resume", Description: "Lift a pause",
		Example: `{"namespace":"crm","flow":"sync"}`,
	}
)

// A PauseRequest names what to pause or resume.
type PauseRequest struct{ pipeline.Pause }

func (r PauseRequest) check() error { return requireNamespace(r.Namespace) }

// Pauses is the answer to a pause or a resume.
type Pauses struct {
	Changed bool `json:"changed"`
	// Pauses are all that are in force now.
	Pauses []pipeline.Pause `json:"pauses"`
}
