package ops_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/pipeline"
)

func TestASlipDoesNotPassForAResumeOrAReplay(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	paused := api.PauseRequest{Pause: pipeline.Pause{Namespace: "crm", Account: "7"}}
	ok(api.OpPause.Call(t.Context(), r.client, paused))
	for pause, want := range map[pipeline.Pause]string{
		{Namespace: "crm"}: "is paused for flow (all) and account 7",
		{Namespace: "crn"}: "no pack",
		{Namespace: "crm", Flow: "snyc", Account: "8"}: "no flow",
		{Namespace: "crm", Account: "8"}:               "<nil>",
	} {
		if _, err := api.OpResume.Call(
			t.Context(),
			r.client,
			api.PauseRequest{Pause: pause},
		); !strings.Contains(
			fmt.Sprint(err),
			want,
		) {
			t.Errorf("resuming %+v: %v, want %s", pause, err, want)
		}
	}
	equal(t, "resumed", ok(api.OpResume.Call(t.Context(), r.client, paused)).Changed, true)
	equal(t, "resumed again", ok(api.OpResume.Call(t.Context(), r.client, paused)).Changed, false)

	var request api.ReplayLettersRequest
	request.Namespace = "crn"
	if job, err := api.OpReplayLetters.Call(
		t.Context(),
		r.client,
		request,
	); !strings.Contains(
		fmt.Sprint(job, err),
		"no pack",
	) {
		t.Errorf("replaying a namespace that has no pack and no letters: %+v, %v", job, err)
	}
}
