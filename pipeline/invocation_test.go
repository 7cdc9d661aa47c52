package pipeline

import "testing"

// The key is pinned, since work that waits through an upgrade must keep it.
func TestIdempotencyKeyDigestsEventsFlowAndStepAlone(t *testing.T) {
	const want = "dpyxcnRNsaQWcctLXin-fQ"
	inv := Invocation{Flow: "sync", Events: []QueueEnvelope{{ID: "a1"}, {ID: "a2"}}, Attempt: 3, Record: []byte("{}")}
	if got := inv.IdempotencyKey("upsert"); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	for differs, key := range map[string]string{
		"step":   inv.IdempotencyKey("notify"),
		"flow":   (&Invocation{Flow: "audit", Events: inv.Events}).IdempotencyKey("upsert"),
		"events": (&Invocation{Flow: "sync", Events: inv.Events[1:]}).IdempotencyKey("upsert"),
	} {
		if key == want {
			t.Errorf("the key does not depend on the %s", differs)
		}
	}
}
