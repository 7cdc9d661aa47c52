// Command dispatch claims stored events, routes them and invokes their flows.
package main

import "github.com/sluice/sluice/internal/ops/cli"

func main() { cli.Main("dispatch") }
