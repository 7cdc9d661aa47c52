package signature

import (
	"cmp"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/pack"
)

const defaultTolerance = 5 * time.Minute

func formatTime(format pack.TimeFormat, t time.Time) string {
	switch format {
	case pack.RFC3339:
		return t.UTC().Format(time.RFC3339)
	case pack.Milliseconds:
		return strconv.FormatInt(t.UnixMilli(), 10)
	default:
		return strconv.FormatInt(t.Unix(), 10)
	}
}

func parseTime(format pack.TimeFormat, text string) (time.Time, error) {
	if format == pack.RFC3339 {
		return time.Parse(time.RFC3339, text)
	}
	const bits = 56 // more would overflow a time.Time
	n, err := strconv.ParseInt(text, 10, bits)
	if format == pack.Milliseconds {
		return time.UnixMilli(n), err
	}
	return time.Unix(n, 0), err
}

// checkAge refuses a timestamp that is outside its tolerance.
func checkAge(stamp *pack.Timestamp, text string, now time.Time) error {
	tolerance := defaultTolerance
	if stamp.Tolerance != nil {
		tolerance = time.Duration(*stamp.Tolerance)
	}
	if tolerance == 0 {
		return nil
	}
	signed, err := parseTime(stamp.Format, text)
	switch age := now.Sub(signed); {
	case err != nil:
		return refuse(MalformedTimestamp, "%s is not a time in %s", stamp.From, cmp.Or(stamp.Format, pack.Seconds))
	case age > tolerance:
		return refuse(StaleTimestamp, "the signature is right, but was made %s ago, and the tolerance is %s",
			age.Round(time.Second), tolerance)
	case age < -tolerance:
		return refuse(StaleTimestamp, "the signature is right, but is dated %s ahead, and the tolerance is %s; "+
			"check the clock and timestamp.format", age.Abs().Round(time.Second), tolerance)
	}
	return nil
}
