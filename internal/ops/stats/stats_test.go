package stats

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/sluice/sluice/pipeline"
)

func TestARateIsTheLastFiveWholeSeconds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c, bySecond := newCounter[NamespaceKey](1), map[int64]int{}
		second, total := int64(1_800_000_000), 0
		for range rapid.IntRange(1, 30).Draw(t, "additions") {
			n := rapid.IntRange(1, 9).Draw(t, "n")
			second += rapid.Int64Range(0, 8).Draw(t, "gap")
			c.add("crm", n, time.Unix(second, 0))
			bySecond[second], total = bySecond[second]+n, total+n
		}
		second += rapid.Int64Range(0, 8).Draw(t, "silence")
		recent := 0
		for s := second - rateSeconds; s < second; s++ {
			recent += bySecond[s]
		}
		if got := c.rows(time.Unix(second, 0))[0]; got.Total != uint64(total) ||
			got.Rate != float64(recent)/rateSeconds {
			t.Fatalf("got %+v, want a total of %d and %d of them recent", got, total, recent)
		}
	})
}

func try(kind string, at time.Time) *pipeline.Report {
	return &pipeline.Report{
		Namespace: "crm", Outcome: pipeline.Unrouted, Err: errors.New("no route"), Ended: at,
		Events: []pipeline.QueueEnvelope{{EventKind: kind}},
	}
}

func TestAccountsPastTheLimitAreFoldedAndStillCounted(t *testing.T) {
	s, now := New(), time.Now()
	for i := range 3 * maxKeys {
		report := try("contact.changed", now)
		report.Flow, report.Events[0].Account = "sync", strconv.Itoa(i)
		s.Try(report)
	}
	rows, total := s.Snapshot(now).Tries, uint64(0)
	for _, row := range rows {
		total += row.Total
	}
	if len(rows) != maxKeys+1 || total != 3*maxKeys {
		t.Errorf("%d rows count %d events", len(rows), total)
	}
}

func TestAWatchIsFilteredBoundedAndExpires(t *testing.T) {
	s, now := New(), time.Now()
	read := func() ([]Entry, int) {
		return s.Read("w", func(e Entry) bool { return e.EventKind == "wanted" }, now)
	}
	read()
	for range maxEntries + 7 {
		s.Try(try("wanted", now))
		s.Try(try("other", now))
	}
	if entries, dropped := read(); len(entries) != maxEntries || dropped != 7 || entries[0].Error != "no route" {
		t.Errorf("got %d entries and %d dropped", len(entries), dropped)
	}
	s.Try(try("wanted", now.Add(2*watchFor)))
	if s.watched() {
		t.Error("the watch outlived its reader")
	}
}

func TestAbandonedWatchesMakeRoomForOneThatIsRead(t *testing.T) {
	s, now, all := New(), time.Now(), func(Entry) bool { return true }
	s.Read("live", all, now)
	for i := range 3 * maxWatches {
		now = now.Add(time.Millisecond)
		s.Read(strconv.Itoa(i), all, now)
		s.Try(try("kind", now))
		if entries, _ := s.Read("live", all, now); len(entries) != 1 || len(s.watches) > maxWatches {
			t.Fatalf("got %d entries, with %d watches", len(entries), len(s.watches))
		}
	}
}

func BenchmarkTry(b *testing.B) {
	s := New()
	report := &pipeline.Report{
		Namespace: "crm",
		Flow:      "sync",
		Outcome:   pipeline.Done,
		Ended:     time.Now(),
		Events:    make([]pipeline.QueueEnvelope, 1),
	}
	for b.Loop() {
		s.Try(report)
	}
}
