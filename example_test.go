package sluice_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// The pack in ./packs has the namespace crm, and declares `welcome: {external: true}`.
func ExampleRun() {
	welcome := sluice.Func(func(_ context.Context, in sluice.Input[struct{ Email string }, any]) error {
		fmt.Println("welcome,", in.Payload.Email)
		return nil
	})

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	config := sluice.Config{Packs: "packs", Flows: map[string]sluice.Flow{"crm.welcome": welcome}}
	if err := sluice.Run(ctx, config); err != nil {
		log.Print(err)
	}
}

// The pack is that of testdata/packs/crm.yaml.
func ExampleStart() {
	data, err := os.MkdirTemp("", "sluice")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(data)

	welcomed := make(chan string, 1)
	welcome := sluice.Func(func(_ context.Context, in sluice.Input[struct{ Email string }, any]) error {
		welcomed <- in.Payload.Email
		return nil
	})
	server, err := sluice.Start(context.Background(), sluice.Config{
		Packs: filepath.Join("testdata", "packs"), Data: data,
		Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", NATSListen: "127.0.0.1:0",
		Flows: map[string]sluice.Flow{"crm.welcome": welcome},
	})
	if err != nil {
		panic(err)
	}
	defer server.Close()

	post(server.WebhookURL("crm"), `{"type":"contact.created","id":42,"email":"ada@example.com"}`)
	fmt.Println("welcome,", <-welcomed)
	// Output: welcome, ada@example.com
}

// Numbers keep their digits, and an error is retried under the same key.
func ExampleFunc() {
	type contact struct{ Balance json.Number }
	var firstKey string
	done := make(chan struct{})
	flow := sluice.Func(func(_ context.Context, in sluice.Input[contact, any]) error {
		if in.Attempt == 1 {
			firstKey = in.IdempotencyKey
			return errors.New("the ledger is busy")
		}
		fmt.Println("contact", in.Event.SourceID, "has", in.Payload.Balance)
		fmt.Println("attempt", in.Attempt, "has the same key:", in.IdempotencyKey == firstKey)
		close(done)
		return nil
	})

	runUntil(done, flow, `{"type":"contact.changed","id":9007199254740993,"balance":19.10}`)
	// Output:
	// contact 9007199254740993 has 19.10
	// attempt 2 has the same key: true
}

// The first event is not retried, and its object's next one goes on.
func ExampleGiveUp() {
	done := make(chan struct{})
	flow := sluice.Func(func(_ context.Context, in sluice.Input[struct{ Email string }, any]) error {
		if in.Payload.Email == "" {
			fmt.Println("no email")
			return sluice.GiveUp(errors.New("the contact has no email"))
		}
		fmt.Println("welcome,", in.Payload.Email)
		close(done)
		return nil
	})

	runUntil(done, flow, `[
		{"type":"contact.created","id":42},
		{"type":"contact.changed","id":42,"email":"ada@example.com"}
	]`)
	// Output:
	// no email
	// welcome, ada@example.com
}

// A wait spends no attempt.
func ExampleWait() {
	mailboxReady := false
	done := make(chan struct{})
	flow := sluice.Func(func(_ context.Context, in sluice.Input[any, any]) error {
		fmt.Println("attempt", in.Attempt, "finds the mailbox ready:", mailboxReady)
		if !mailboxReady {
			mailboxReady = true
			return sluice.Wait(50*time.Millisecond, "the mailbox is being made")
		}
		close(done)
		return nil
	})

	runUntil(done, flow, `{"type":"contact.created","id":42}`)
	// Output:
	// attempt 1 finds the mailbox ready: false
	// attempt 1 finds the mailbox ready: true
}

// runUntil starts Sluice with a flow, sends it a webhook, and stops it when done closes.
func runUntil(done <-chan struct{}, flow sluice.Flow, webhook string) {
	data, err := os.MkdirTemp("", "sluice")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(data)
	server, err := sluice.Start(context.Background(), sluice.Config{
		Packs: filepath.Join("testdata", "packs"), Data: data,
		Listen: "127.0.0.1:0", Admin: "127.0.0.1:0", NATSListen: "127.0.0.1:0",
		Flows: map[string]sluice.Flow{"crm.welcome": flow}, Logger: slog.New(slog.DiscardHandler),
	})
	if err != nil {
		panic(err)
	}
	defer server.Close()
	post(server.WebhookURL("crm"), webhook)
	<-done
}

func post(url, body string) {
	response, err := http.Post(url, "application/json", strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		panic(response.Status)
	}
}
