// Package telemetry tells other systems what a process does: Prometheus
// metrics, OpenTelemetry traces, and a log line for each failure. It registers
// nothing globally, so several Sluices can share a program.
package telemetry
