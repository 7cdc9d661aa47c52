package control

import "time"

// At returns t as a Moment.
func At(t time.Time) Moment { return Moment{t} }
