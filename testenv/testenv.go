// Package testenv runs real servers for tests: NATS alone or clustered, a whole
// Sluice, a recording destination, a signing sender and a stand-in vendor.
// Everything listens on loopback and stops when the test ends.
package testenv

import (
	"net"
	"testing"
	"time"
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

func freePort(t testing.TB) int {
	t.Helper()
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	return int(l.Addr().(*net.TCPAddr).AddrPort().Port())
}
