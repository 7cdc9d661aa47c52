package health

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"
)

const (
	// storeWarnAt is the share of its budget from which a store is a warning.
	storeWarnAt = 0.8
	// safeCopies lets a cluster lose a server.
	safeCopies = 3
)

func findInStore(facts *Facts) (findings []Finding) {
	for _, cause := range facts.Unseen {
		findings = append(findings, found(Failed, KindStore, "the figures are incomplete").because(cause))
	}
	for _, who := range facts.Store.Full {
		f := found(Failed, KindFull, "%s has filled its share, and its input is refused",
			nameOf(who.Namespace, who.Flow, who.Account))
		f.Namespace, f.Flow, f.Account = who.Namespace, who.Flow, who.Account
		findings = append(findings, f)
	}
	for _, fault := range facts.Store.Faults {
		findings = append(findings, found(Failed, KindStore, "%s", fault))
	}
	for _, loss := range facts.Store.Losses {
		findings = append(findings, found(Warning, KindLoss, "accepted work may be missing").because(loss))
	}
	if float64(facts.Store.Bytes) > storeWarnAt*float64(facts.Store.MaxBytes) {
		findings = append(findings, found(Warning, KindStore, "the store has %s", describeStore(facts)))
	}
	return findings
}

func describeStore(facts *Facts) string {
	return humanize.IBytes(facts.Store.Bytes) + " of " + humanize.IBytes(facts.Store.MaxBytes) + " used"
}

// findInServer need not judge the version: no process starts on one that is too old.
func findInServer(facts *Facts) []Finding {
	if !facts.Server.Clustered || facts.Server.Copies >= safeCopies {
		return nil
	}
	const text = "the streams have replicas: %d on a cluster, so losing one server stops them: apply with --replicas %d"
	return []Finding{found(Warning, KindServer, text, facts.Server.Copies, safeCopies)}
}

func describeServer(facts *Facts) string {
	return fmt.Sprintf("NATS %s, stream replicas: %d", facts.Server.Version, facts.Server.Copies)
}

// checkFlushing is no part of the verdict. Only its system account can read a
// server's settings, and a finding that nobody can clear would hide the others.
func checkFlushing(facts *Facts) Check {
	if slices.ContainsFunc(facts.Processes, func(p Process) bool { return p.Embeds }) {
		return Check{"flush", OK, "the embedded server syncs each write before it answers; " +
			"whether the disk honours that cannot be seen"}
	}
	return Check{"flush", Unknown, "a client cannot see whether the server syncs each write. Unless its " +
		"configuration has `sync_interval: always`, a power cut can lose two minutes of accepted events"}
}
