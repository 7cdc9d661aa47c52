package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

const (
	mostBreachesShown = 5
	clockTime         = "15:04:05.000"
)

// explain counts the breaches, and shows the first ones' runs. It returns nil for none.
func explain(breaches []breach, histories map[string]history) error {
	if len(breaches) == 0 {
		return nil
	}
	var text strings.Builder
	counts := map[promise]int{}
	for _, b := range breaches {
		counts[b.promise]++
		if counts[b.promise] > mostBreachesShown {
			continue
		}
		fmt.Fprintf(&text, "  %s: %s\n", b.promise, strings.TrimSpace(b.object+" "+b.detail))
		for _, r := range histories[b.object].runs {
			fmt.Fprintf(&text, "    %s to %s  %v record %d from %s: %d\n",
				r.began.Format(clockTime), r.ended.Format(clockTime), r.Versions, r.Record, r.runner, r.status)
		}
	}
	return fmt.Errorf("%s  breaches: %v", &text, counts)
}

// writeLogs lists the faults and the readings beside the processes' logs.
func (t *trial) writeLogs(dir string) error {
	var story, health []byte
	for _, f := range t.saboteur.story() {
		story = fmt.Appendf(story, "%s to %s  %s %s\n",
			f.began.Format(clockTime), f.ended.Format(clockTime), f.harm, f.victim)
	}
	for _, r := range t.monitor.all() {
		health = fmt.Appendf(health, "%s  %s green=%t %s\n",
			r.asked.Format(clockTime), r.source, r.green, strings.Join(strings.Fields(r.findings), " "))
	}
	return errors.Join(
		os.WriteFile(filepath.Join(dir, "faults.log"), story, 0o600),
		os.WriteFile(filepath.Join(dir, "health.log"), health, 0o600))
}
