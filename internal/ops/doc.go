// Package ops holds what operators see and steer Sluice with.
//
// Package api names the operations and their types. The services status,
// history, letters, replay, erase, pause and job answer them, and gather through
// package peer what only each process knows. Package control offers them over
// NATS, where the CLI and the console ask.
//
// The tests here drive the operations through a running Sluice.
package ops
