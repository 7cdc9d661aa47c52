package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/pipeline"
	"github.com/sluice/sluice/streams"
)

const (
	requestVersion, serviceVersion = 1, "1.0.0"
	// indexEvery keeps the index of dead letters so fresh that no request waits long for it.
	indexEvery = 2 * time.Second
)

// A Service answers operators. Every dispatcher runs one.
type Service struct {
	*Peer
	letters *streams.Letters
	busy    busyLetters
	census  census
	micro   micro.Service
	// Jobs have tasks of their own, since requests wait for them.
	requests, working *tasks
}

// Serve starts the service of a dispatcher's Peer. Close it before the Peer.
func (p *Peer) Serve() (_ *Service, err error) {
	s := &Service{Peer: p, letters: p.Store.Letters(), requests: newTasks(), working: newTasks()}
	s.micro, err = micro.AddService(p.Store.Conn(), micro.Config{
		Name: "sluice", Version: serviceVersion,
		Description: "Operates Sluice. Requests and replies are JSON; a time is RFC 3339, or an age such as 90m.",
	})
	if err != nil {
		return nil, fmt.Errorf("serve %s: %w", subjectGroup, err)
	}
	group := s.micro.AddGroup(subjectGroup)
	for _, op := range s.operations() {
		if err := group.AddEndpoint(strings.ReplaceAll(op.name, ".", "-"), s.handler(op), micro.WithEndpointSubject(op.name),
			micro.WithEndpointMetadata(map[string]string{"description": op.description, "example": op.example})); err != nil {
			s.Close()
			return nil, fmt.Errorf("serve %s.%s: %w", subjectGroup, op.name, err)
		}
	}
	// So that a process which says that it is ready can be asked.
	if err := p.Store.Conn().Flush(); err != nil {
		s.Close()
		return nil, fmt.Errorf("serve %s: %w", subjectGroup, err)
	}
	s.working.start(func(ctx context.Context) {
		p.Store.Loops().Every(ctx, indexEvery, "index the dead letters", s.letters.Refresh)
	})
	return s, nil
}

// Close stops the service and its jobs, each of which is safe to ask for again.
func (s *Service) Close() {
	_ = s.micro.Stop() // it fails only if the connection is closed
	s.working.close()
	s.requests.close()
}

// DeadBytes returns the size of each namespace's dead letters.
func (s *Service) DeadBytes(ctx context.Context) (map[string]int64, error) {
	return s.letters.Bytes(ctx)
}

type operation struct {
	name, description, example string
	answer                     func(ctx context.Context, request []byte) (any, error)
}

func (s *Service) operations() []operation {
	return []operation{
		{opStatus, "Rates, backlog, dead letters, quotas and replicas", `{}`, checked(s.status)},
		{opTail, "Live tries; repeat it with the reply's watch", `{"namespace":"crm","outcome":"dead"}`, checked(s.tail)},
		{opEvents, "Search retained events, newest first", `{"namespace":"crm","eventKind":"contact.*"}`, checked(s.events)},
		{opEvent, "One event with its payload", `{"sequence":1}`, checked(s.event)},
		{opObject, "An object's events, outcomes and sync state", `{"namespace":"crm","objectKind":"contact","sourceId":"42"}`, checked(s.object)},
		{opLetters, "Dead letters and their causes", `{"namespace":"crm","since":"2h"}`, checked(s.listLetters)},
		{opLetter, "One whole dead letter", `{"sequence":1}`, checked(s.showLetter)},
		{opReplayLetters, "Run dead letters again", `{"namespace":"crm","dryRun":true}`, checked(s.replayLetters)},
		{opDiscard, "Remove dead letters", `{"namespace":"crm","reason":"refused","dryRun":true}`, checked(s.discardLetters)},
		{opReplay, "Run retained events again", `{"namespace":"crm","since":"2h","dryRun":true}`, checked(s.replay)},
		{opPause, "Stop runs of a namespace, flow or account", `{"namespace":"crm","flow":"sync"}`, checked(s.pause)},
		{opResume, "Lift a pause", `{"namespace":"crm","flow":"sync"}`, checked(s.resume)},
		{opErase, "Erase an object's or an account's data", `{"namespace":"crm","account":"7","dryRun":true}`, checked(s.erase)},
		{opJob, "Follow or cancel a replay, discard or erasure", `{"job":"ID"}`, checked(s.job)},
		{opDoctor, "Check the installation", `{}`, checked(s.doctor)},
	}
}

// checked adapts an operation to bytes. An empty request stands for {}.
func checked[Request interface{ check() error }, Reply any](answer func(context.Context, Request) (Reply, error)) func(context.Context, []byte) (any, error) {
	return func(ctx context.Context, data []byte) (any, error) {
		var request Request
		err := decodeRequest(data, &request)
		if err == nil {
			err = request.check()
		}
		if err != nil {
			return nil, &Error{CodeBadRequest, err.Error()}
		}
		return answer(ctx, request)
	}
}

// decodeRequest refuses an unknown field, since a misspelt filter would select
// everything. A request without "v" has version 1.
func decodeRequest(data []byte, request any) error {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil && len(bytes.TrimSpace(data)) > 0 {
		return errors.New("the request must be one JSON object")
	}
	if v, given := fields["v"]; given {
		version, _ := strconv.Atoi(string(v)) // 0 is no known version
		if err := pipeline.CheckVersion("the request", version, requestVersion); err != nil {
			return err
		}
		delete(fields, "v")
	}
	data, _ = json.Marshal(fields) // they were decoded a moment ago
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(request)
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot take this %s", mismatch.Field[strings.LastIndex(mismatch.Field, ".")+1:], mismatch.Value)
	} else if err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

func notFound(format string, args ...any) error {
	return &Error{CodeNotFound, fmt.Sprintf(format, args...)}
}

// handler answers each request in a goroutine, so that a slow one holds up no
// other. It then has to publish the reply itself: a micro.Request must not be
// used once its handler has returned.
func (s *Service) handler(op operation) micro.HandlerFunc {
	return func(request micro.Request) {
		data, inbox := request.Data(), request.Reply()
		s.requests.start(func(ctx context.Context) {
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			m := s.reply(op.answer(ctx, data))
			m.Subject = inbox
			_ = s.Store.Conn().PublishMsg(m) // the caller will time out
		})
	}
}

func (s *Service) reply(answer any, err error) *nats.Msg {
	if err == nil {
		job, isJob := answer.(*Job)
		body := bytes.NewBufferString(fmt.Sprintf(`{"ok":%t`, !isJob || job.Error == ""))
		brace := body.Len()
		encoder := json.NewEncoder(body)
		encoder.SetEscapeHTML(false)
		if err = encoder.Encode(answer); err == nil && int64(body.Len()) <= s.Store.Conn().MaxPayload() {
			body.Bytes()[brace] = ','
			return &nats.Msg{Data: bytes.TrimSpace(body.Bytes())}
		} else if err == nil {
			err = &Error{CodeBadRequest, "the reply is too large for one message: ask for less, by a filter or a limit"}
		}
	}
	failure, known := errors.AsType[*Error](err)
	if !known {
		failure = &Error{CodeFailed, err.Error()}
	}
	message := pipeline.Brief(failure.Message)
	text, _ := json.Marshal(message) // a string always encodes
	return &nats.Msg{
		Header: nats.Header{micro.ErrorCodeHeader: {failure.Code}, micro.ErrorHeader: {message}},
		Data:   fmt.Appendf(nil, `{"ok":false,"error":%s}`, text),
	}
}
