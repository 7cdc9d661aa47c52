package health

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// findInLoops makes one finding of a process's loops that have the same error,
// as all of them have when NATS is the trouble.
func findInLoops(facts *Facts) (findings []Finding) {
	const mostListed = 3
	for _, p := range facts.Processes {
		jobs, longest := map[string][]string{}, map[string]time.Duration{}
		for _, trouble := range p.Loops {
			jobs[trouble.Error] = append(jobs[trouble.Error], trouble.Job)
			longest[trouble.Error] = max(longest[trouble.Error], p.Now.Sub(trouble.Since))
		}
		for _, cause := range slices.Sorted(maps.Keys(jobs)) {
			level := Warning // an election or a handover passes sooner
			if longest[cause] >= StuckAfter {
				level = Failed
			}
			f := found(level, KindLoop, "for %v, %s cannot %s",
				seconds(longest[cause]), p.Name, listed(jobs[cause], mostListed, ", "))
			findings = append(findings, f.because(cause))
		}
	}
	return findings
}

func findInReplicas(facts *Facts) (findings []Finding) {
	if playing(facts, RoleIngest) == 0 {
		findings = append(findings, found(Failed, KindReplica, "no ingest process is running"))
	}
	// A holder that does not answer counts for none, since its lanes cannot be seen to move.
	if facts.Unheld > 0 {
		findings = append(findings,
			found(Failed, KindReplica, "no dispatcher answers for %s", counted(facts.Unheld, "partition")))
	}
	for _, name := range facts.Silent {
		findings = append(findings,
			found(Warning, KindReplica, "%s does not answer, so the figures lack its part", name))
	}
	versions := map[string]bool{}
	for _, p := range facts.Processes {
		versions[p.Version] = true
	}
	if len(versions) > 1 {
		all := strings.Join(slices.Sorted(maps.Keys(versions)), ", ")
		findings = append(findings, found(Warning, KindReplica, "versions differ: %s", all))
	}
	return findings
}

func describeReplicas(facts *Facts) string {
	return fmt.Sprintf("%d ingest, %d dispatch, %d flowrunner",
		playing(facts, RoleIngest), playing(facts, RoleDispatch), playing(facts, RoleFlowrunner))
}

func playing(facts *Facts, role string) (processes int) {
	for _, p := range facts.Processes {
		if slices.Contains(p.Roles, role) {
			processes++
		}
	}
	return processes
}

func findInSecrets(facts *Facts) (findings []Finding) {
	for _, p := range facts.Processes {
		for _, name := range p.MissingSecrets {
			findings = append(findings, found(Failed, KindSecret, "%s lacks %s", p.Name, name))
		}
	}
	return findings
}

func findInPacks(facts *Facts) (findings []Finding) {
	for _, p := range facts.Processes {
		for _, pack := range p.UnreadablePacks {
			consequence := "its webhooks get 503 and its work waits"
			if pack.LastGood {
				consequence = "an earlier one runs"
			}
			f := found(Failed, KindPack, "%s cannot read the pack of %s, so %s", p.Name, pack.Namespace, consequence)
			findings = append(findings, f.in(pack.Namespace).because(pack.Error))
		}
		for mistake := range strings.Lines(p.FolderRefused) {
			f := found(Failed, KindPack, "%s has not applied its folder of packs, and keeps the last good ones", p.Name)
			findings = append(findings, f.because(strings.TrimSpace(mistake)))
		}
		for _, namespace := range p.MissingFiles {
			const text = "the file of pack %s is gone; it stays in force until `sluice pack remove %[1]s`"
			findings = append(findings, found(Warning, KindPack, text, namespace).in(namespace))
		}
	}
	if facts.Packs == 0 && len(findings) == 0 {
		findings = append(findings, found(Warning, KindPack, "no pack is installed"))
	}
	return findings
}

func describePacks(facts *Facts) string { return counted(facts.Packs, "pack") + " in force" }

func findInFlows(facts *Facts) (findings []Finding) {
	for _, subject := range facts.Unserved {
		findings = append(findings, found(Failed, KindUnserved, "nobody serves %s", subject))
	}
	return findings
}

func describeFlows(facts *Facts) string { return fmt.Sprintf("served: %d of %[1]d", facts.Flows) }
