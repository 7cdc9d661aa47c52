// Package bench holds the end-to-end benchmarks that `make bench` runs. Each
// starts real processes with default settings, and reports its own figures.
package bench
