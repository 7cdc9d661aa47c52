// Package port reserves TCP ports for servers that must be told their address
// before they start, or that keep it over a restart.
package port

import (
	"errors"
	"fmt"
	"syscall"
)

// A Port is held by a socket that is bound and never listens. The kernel gives
// it to nobody who asks for any free port, and to no outgoing connection. A
// server that names it and sets SO_REUSEADDR, as Go and PostgreSQL do, can
// listen on it. While none does, connections are refused.
type Port struct {
	Number int
	socket int
}

// Reserve holds a free port until [Port.Release].
func Reserve() (Port, error) {
	socket, err := newSocket()
	if err != nil {
		return Port{}, fmt.Errorf("reserve a port: %w", err)
	}
	number, err := bind(socket)
	if err != nil {
		return Port{}, fmt.Errorf("reserve a port: %w", errors.Join(err, syscall.Close(socket)))
	}
	return Port{Number: number, socket: socket}, nil
}

// newSocket returns a socket that no child process inherits.
func newSocket() (int, error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err == nil {
		syscall.CloseOnExec(socket)
	}
	return socket, err
}

// bind takes the wildcard address, since BSD lets two sockets share a port only
// if their addresses differ.
func bind(socket int) (int, error) {
	if err := syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1); err != nil {
		return 0, err
	}
	if err := syscall.Bind(socket, &syscall.SockaddrInet4{}); err != nil {
		return 0, err
	}
	address, err := syscall.Getsockname(socket)
	if err != nil {
		return 0, err
	}
	return address.(*syscall.SockaddrInet4).Port, nil
}

// Address returns the port on loopback, as host:port.
func (p Port) Address() string { return fmt.Sprint("127.0.0.1:", p.Number) }

// Release gives the port up. It must be called at most once.
func (p Port) Release() { _ = syscall.Close(p.socket) } // it has no data to lose
