package pipeline_test

import (
	"fmt"

	"github.com/sluice/sluice/pipeline"
)

// The data is a message of the stream SLUICE_DLQ.
func ExampleDecodeDeadLetter() {
	data := []byte(`{
		"v": 1, "namespace": "crm", "flow": "sync", "reason": "refused", "stage": "flow",
		"lastError": "the contact has no email", "attempts": 1, "failedAt": "2027-01-02T09:30:01Z",
		"envelope": {
			"v": 1, "id": "u1PaVTPd1cQMbXhMz3SDmA", "namespace": "crm", "eventKind": "contact.changed",
			"objectKind": "contact", "sourceId": "42", "receivedAt": "2027-01-02T09:30:00Z",
			"payload": {"objectId":42}
		}
	}`)

	letter, err := pipeline.DecodeDeadLetter(data)
	if err != nil {
		panic(err)
	}
	if letter.Reason == pipeline.ReasonRefused {
		event := letter.Envelope
		fmt.Printf("%s refused %s %s: %s\n", letter.Flow, event.ObjectKind, event.SourceID, letter.LastError)
		fmt.Printf("%s\n", event.Payload)
	}
	// Output:
	// sync refused contact 42: the contact has no email
	// {"objectId":42}
}
