package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/testenv"
)

// smallDisk mounts a real file system of that many MiB.
func smallDisk(t *testing.T, size int) string {
	t.Helper()
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%dm", size)); err != nil {
		t.Skipf("cannot mount a small disk, which takes root: %v", err)
	}
	t.Cleanup(func() {
		if err := syscall.Unmount(dir, syscall.MNT_DETACH); err != nil {
			t.Error(err)
		}
	})
	return dir
}

func padded(eventID, size int) string {
	return fmt.Sprintf(`{"eventId":%d,"type":"contact.changed","objectId":1,"text":%q}`,
		eventID, strings.Repeat("x", size))
}

func TestFullDiskGives503AndThenRecovers(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t, 200)
	var log logBuffer
	w := start(t, "", testenv.Options{Config: sluice.Config{Data: filepath.Join(disk, "data"), Logger: log.logger()}})
	w.sender.Send(t, padded(0, 10))

	ballast := must(os.Create(filepath.Join(disk, "ballast")))
	for zeros, err := make([]byte, 1<<20), error(nil); err == nil; {
		_, err = ballast.Write(zeros)
	}
	ballast.Close()
	next := 1
	for ; ; next++ {
		if status := w.sender.Post(t, padded(next, 50_000)); status == http.StatusServiceUnavailable {
			break
		} else if status != http.StatusOK || next > 1000 {
			t.Fatalf("event %d got %d", next, status)
		}
	}
	testenv.Eventually(t, "the log says why", func() bool { return strings.Contains(log.String(), "the disk is full") })

	if err := os.Remove(ballast.Name()); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the resend is accepted", func() bool {
		return w.sender.Post(t, padded(next, 10)) == http.StatusOK
	})
	testenv.Eventually(t, "every accepted event has arrived", func() bool {
		arrived := map[string]bool{}
		for _, d := range w.Await(t, 1) {
			arrived[d.Field("eventId")] = true
		}
		return len(arrived) == next+1
	})
}

func TestHistoryGivesWayOnADiskSmallerThanTheStore(t *testing.T) {
	t.Parallel()
	const diskMB, eventSize = 160, 500 << 10
	var log logBuffer
	w := start(t, "", testenv.Options{Config: sluice.Config{Data: smallDisk(t, diskMB), Logger: log.logger()}})
	events := must(w.JetStream(t).Stream(t.Context(), "SLUICE_EVENTS"))
	for n := range (diskMB << 20) / eventSize / 3 {
		w.sender.Send(t, padded(n, eventSize))
		w.Await(t, n+1)
	}
	testenv.Eventually(t, "history is trimmed", func() bool {
		return must(events.Info(t.Context())).State.FirstSeq > 1
	})
}
