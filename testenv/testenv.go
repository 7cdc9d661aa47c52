// Package testenv runs real servers for tests: NATS alone or clustered, a whole
// Sluice, a recording destination, a signing sender and a stand-in vendor.
// Everything listens on loopback and stops when the test ends.
package testenv

import (
	"testing"
	"time"

	"github.com/sluice/sluice/internal/rig/port"
)

// patience bounds every wait, so that a test fails where it would hang.
const patience = 60 * time.Second

// Eventually polls until holds is true, for a state that sends no signal.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// reservePort returns a port that is the test's until it ends, also while its
// server is stopped.
func reservePort(t testing.TB) int {
	t.Helper()
	reserved, err := port.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(reserved.Release)
	return reserved.Number
}
