// Command sluice runs every role in one process, and holds the operator's commands.
package main

import "github.com/sluice/sluice/internal/ops/cli"

func main() { cli.Main("sluice") }
