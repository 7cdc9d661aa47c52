package control_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/ops/control"
	"github.com/sluice/sluice/pipeline"
)

func TestASlipDoesNotPassForAResumeOrAReplay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	paused := control.PauseRequest{Pause: pipeline.Pause{Namespace: "crm", Account: "7"}}
	ok(r.client.Pause(t.Context(), paused))
	for pause, want := range map[pipeline.Pause]string{
		{Namespace: "crm"}: "is paused for flow (all) and account 7",
		{Namespace: "crn"}: "no pack",
		{Namespace: "crm", Flow: "snyc", Account: "8"}: "no flow",
		{Namespace: "crm", Account: "8"}:               "<nil>",
	} {
		if _, err := r.client.Resume(t.Context(), control.PauseRequest{Pause: pause}); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("resuming %+v: %v, want %s", pause, err, want)
		}
	}
	equal(t, "resumed", ok(r.client.Resume(t.Context(), paused)).Changed, true)
	equal(t, "resumed again", ok(r.client.Resume(t.Context(), paused)).Changed, false)

	var request control.ReplayLettersRequest
	request.Namespace = "crn"
	if job, err := r.client.ReplayLetters(t.Context(), request); !strings.Contains(fmt.Sprint(job, err), "no pack") {
		t.Errorf("replaying a namespace that has no pack and no letters: %+v, %v", job, err)
	}
}
