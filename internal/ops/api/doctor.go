package api

// OpDoctor checks the installation.
var OpDoctor = Operation[DoctorRequest, Diagnosis]{Name: "doctor", Description: "Check the installation", Example: `{}`}

// A DoctorRequest has no fields.
type DoctorRequest struct{}

func (DoctorRequest) check() error { return nil }

// A Level is how a check came out.
type Level string

// The levels.
const (
	Pass Level = "ok"
	Warn Level = "warning"
	Fail Level = "failed"
)

// A Check is one finding of the doctor.
type Check struct {
	Name   string `json:"name"`
	Level  Level  `json:"level"`
	Detail string `json:"detail"`
}

// A Diagnosis is healthy if no check failed.
type Diagnosis struct {
	Healthy bool    `json:"healthy"`
	Checks  []Check `json:"checks"`
}
