package port_test

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"github.com/sluice/sluice/internal/rig/port"
)

func reserve(t *testing.T) port.Port {
	t.Helper()
	p, err := port.Reserve()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Release)
	return p
}

func TestAServerComesAndGoesOnAReservedPort(t *testing.T) {
	address := reserve(t).Address()
	for range 2 {
		if _, err := net.Dial("tcp", address); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("with no server: %v", err)
		}
		server, err := net.Listen("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		client, err := net.Dial("tcp", address)
		if err != nil {
			t.Fatal(err)
		}
		client.Close()
		server.Close()
	}
}

// With so many draws, ports that had only been probed would come up again.
func TestAReservedPortIsGivenToNobodyElse(t *testing.T) {
	reserved := map[int]bool{}
	for range 200 {
		reserved[reserve(t).Number] = true
	}
	for range 2000 {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		listener.Close()
		if reserved[listener.Addr().(*net.TCPAddr).Port] {
			t.Fatalf("%s was given out", listener.Addr())
		}
	}
}
