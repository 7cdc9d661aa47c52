// Command ingest verifies and maps webhooks and producers' messages, and stores them.
package main

import "github.com/sluice/sluice/internal/ops/cli"

func main() { cli.Main("ingest") }
