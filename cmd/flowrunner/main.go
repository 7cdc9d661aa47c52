// Command flowrunner runs flows for dispatchers.
package main

import "github.com/sluice/sluice/internal/ops/cli"

func main() { cli.Main("flowrunner") }
