package flags

import (
	"fmt"
	"math"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/sluice/sluice/streams"
)

// StoreLayout shape the store. One that is not given keeps what the store has.
type StoreLayout struct {
	Retain     time.Duration `group:"Store" env:"SLUICE_RETAIN" help:"How long finished events are kept, room permitting (default: 168h)."`
	MaxStore   ByteSize      `group:"Store" env:"SLUICE_MAX_STORE" placeholder:"SIZE" help:"About how much disk the store may take (default: 10GiB)."`
	Partitions int           `group:"Store" env:"SLUICE_PARTITIONS" placeholder:"N" help:"The most dispatchers that can share the work; fixed when the store is made (default: 12)."`
	Replicas   int           `group:"Store" env:"SLUICE_REPLICAS" placeholder:"N" help:"Copies of each stream (default: 3 on a cluster, else 1)."`
}

// Layout is zero where no flag is given.
func (f StoreLayout) Layout() streams.Layout {
	return streams.Layout{Retain: f.Retain, MaxStore: int64(f.MaxStore), Partitions: f.Partitions, Replicas: f.Replicas}
}

// A ByteSize is a flag's value such as 500MB.
type ByteSize int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *ByteSize) UnmarshalText(text []byte) error {
	size, err := humanize.ParseBytes(string(text))
	if err != nil || size > math.MaxInt64 {
		return fmt.Errorf("%q is not a size such as 500MB or 10GiB", text)
	}
	*s = ByteSize(size)
	return nil
}
