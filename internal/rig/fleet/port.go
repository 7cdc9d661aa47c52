package fleet

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
)

// These ports lie below those that the kernel hands out, so no outgoing
// connection takes one while its process is down.
const firstPort, portCount = 12000, 20000

var (
	portOffset = rand.Uint32N(portCount)
	portsTried atomic.Uint32
)

// freeAddress returns a loopback address that nothing listens on. If there is
// none it returns a busy one, and its process will say so.
func freeAddress() (address string) {
	for range portCount {
		address = fmt.Sprint("127.0.0.1:", firstPort+(portOffset+portsTried.Add(1))%portCount)
		if l, err := net.Listen("tcp", address); err == nil {
			_ = l.Close() // it has no connections
			break
		}
	}
	return address
}
