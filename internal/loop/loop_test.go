package loop

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFailingLoopIsLoggedAgainAndShownUntilItWorks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		m := NewMonitor(slog.New(slog.NewTextHandler(&log, nil)))
		l, began := m.Add("read the inbox"), time.Now()
		fail := func(text string, seconds int) {
			for range seconds {
				l.Report(errors.New(text))
				time.Sleep(time.Second)
			}
		}
		fail("first", 90)
		fail("second", 10)
		if first, second := strings.Count(
			log.String(),
			"first",
		), strings.Count(
			log.String(),
			"second",
		); first != 2 ||
			second != 1 {
			t.Errorf("logged:\n%s", &log)
		}
		if got := m.Troubles(); len(got) != 1 || got[0] != (Trouble{"read the inbox", "second", began}) {
			t.Errorf("got %v", got)
		}
		l.Report(nil)
		if got := m.Troubles(); len(got) > 0 || !strings.Contains(log.String(), "can read the inbox again") {
			t.Errorf("got %v, and logged:\n%s", got, &log)
		}
	})
}

func TestAStepThatHangsIsShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMonitor(slog.New(slog.DiscardHandler))
		ctx, stop := context.WithCancel(t.Context())
		go m.Every(ctx, time.Second, "read the pauses", func(ctx context.Context) error {
			<-ctx.Done()
			return ctx.Err()
		})
		time.Sleep(hangsAfter + time.Second)
		if got := m.Troubles(); len(got) != 1 {
			t.Errorf("got %v", got)
		}
		stop()
		synctest.Wait()
		if got := m.Troubles(); len(got) > 0 {
			t.Errorf("after its end: %v", got)
		}
	})
}
