package formula

import (
	"errors"
	"path"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // a pack must mean the same on a machine with no zone files

	"github.com/cockroachdb/apd/v3"
)

// JSON has no type for a time, so here it is RFC 3339 text.

var errTimeRange = errors.New("the time is outside the years 0 to 9999")

func fromTime(t time.Time) (Value, error) {
	text, err := t.UTC().MarshalText()
	if err != nil {
		return Value{}, errTimeRange
	}
	return Bytes(text), nil
}

func toTime(v Value) (time.Time, error) {
	t, err := time.Parse(time.RFC3339, v.text)
	if err != nil {
		return t, errors.New("the text is not an RFC 3339 time such as 2030-01-31T09:00:00Z")
	}
	return t, nil
}

func now(*evaluation, []Value) (Value, error) { return fromTime(time.Now()) }

func fromEpoch(unit time.Duration) implementation {
	return func(e *evaluation, args []Value) (Value, error) {
		count, err := parseDecimal(args[0].text)
		if err != nil {
			return Value{}, err
		}
		var micros, whole apd.Decimal
		if _, err := exact.Mul(&micros, count, apd.New(unit.Microseconds(), 0)); err != nil {
			return Value{}, errTimeRange
		}
		micros.Modf(&whole, nil)
		n, err := whole.Int64()
		if err != nil {
			return Value{}, errTimeRange
		}
		if err := e.spend(numberWork); err != nil {
			return Value{}, err
		}
		return fromTime(time.UnixMicro(n))
	}
}

func toEpoch(count func(time.Time) int64) implementation {
	return func(_ *evaluation, args []Value) (Value, error) {
		t, err := toTime(args[0])
		return Int(count(t)), err
	}
}

func addTime(_ *evaluation, args []Value) (Value, error) {
	t, err := toTime(args[0])
	if err != nil {
		return Value{}, err
	}
	d, err := time.ParseDuration(args[1].text)
	if err != nil {
		return Value{}, errors.New("argument 2 is not a duration such as 90m or -24h")
	}
	return fromTime(t.Add(d))
}

func parseTime(_ *evaluation, args []Value) (Value, error) {
	in, err := zone(args)
	if err != nil {
		return Value{}, err
	}
	t, err := time.ParseInLocation(args[1].text, args[0].text, in)
	if err != nil {
		return Value{}, errors.New("the text does not fit the layout")
	}
	return fromTime(t)
}

func formatTime(e *evaluation, args []Value) (Value, error) {
	t, err := toTime(args[0])
	if err != nil {
		return Value{}, err
	}
	in, err := zone(args)
	if err != nil {
		return Value{}, err
	}
	return e.text(t.In(in).Format(args[1].text))
}

// zones caches the locations that have been loaded, each of which is a file to parse.
var zones sync.Map

// zone returns the location that the third argument names, or UTC.
func zone(args []Value) (*time.Location, error) {
	if len(args) < 3 {
		return time.UTC, nil
	}
	name := strings.Clone(args[2].text) // the cache must not keep a payload alive
	if cached, ok := zones.Load(name); ok {
		return cached.(*time.Location), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil || path.Clean(name) != name {
		return nil, errors.New("argument 3 is not a time zone such as Europe/Paris")
	}
	zones.Store(name, location)
	return location, nil
}
