// Package leak fails a package's tests if they leave goroutines behind.
package leak

import (
	"testing"

	"go.uber.org/goleak"
)

// A NATS server that stops while it sets up a stream's source waits out the
// reply's time limit, and then ends by itself.
const sourceSetup = "github.com/nats-io/nats-server/v2/server.(*stream).trySetupSourceConsumer.func3"

// Check runs the tests, looks for leaks and exits.
func Check(m *testing.M) { goleak.VerifyTestMain(m, goleak.IgnoreTopFunction(sourceSetup)) }
