// Package control offers the operations of package api over NATS, on
// sluice.ctl.>, and has the client for that.
package control

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/micro"

	"github.com/sluice/sluice/internal/concur"
	"github.com/sluice/sluice/internal/ops/api"
	"github.com/sluice/sluice/pipeline"
)

const (
	subjectGroup, serviceVersion = "sluice.ctl", "1.0.0"
	// maxRequests bounds what a flood of requests can take up. Further ones wait.
	maxRequests = 128
)

// A Server answers on sluice.ctl.>. Every dispatcher runs one.
type Server struct {
	nc       *nats.Conn
	table    *api.Table
	service  micro.Service
	requests *concur.Group
}

// Serve offers each operation of table under its name.
func Serve(nc *nats.Conn, table *api.Table) (*Server, error) {
	service, err := micro.AddService(nc, micro.Config{
		Name: "sluice", Version: serviceVersion,
		Description: "Operates Sluice. Requests and replies are JSON; a time is RFC 3339, or an age such as 90m.",
	})
	if err != nil {
		return nil, fmt.Errorf("serve %s: %w", subjectGroup, err)
	}
	s := &Server{nc: nc, table: table, service: service, requests: concur.NewGroup(maxRequests)}
	if err := s.addEndpoints(); err != nil {
		s.Close()
		return nil, fmt.Errorf("serve %s: %w", subjectGroup, err)
	}
	return s, nil
}

func (s *Server) addEndpoints() error {
	group := s.service.AddGroup(subjectGroup)
	for _, op := range s.table.Operations() {
		about := micro.WithEndpointMetadata(map[string]string{"description": op.Description, "example": op.Example})
		name := strings.ReplaceAll(op.Name, ".", "-")
		if err := group.AddEndpoint(name, s.handler(op.Name), micro.WithEndpointSubject(op.Name), about); err != nil {
			return err
		}
	}
	// So that a process which says that it is ready can be asked.
	return s.nc.Flush()
}

// Close stops answering.
func (s *Server) Close() {
	_ = s.service.Stop() // it fails only if the connection is closed
	s.requests.Close()
}

// handler answers each request in a goroutine, so that a slow one holds up no
// other. It then has to publish the reply itself: a micro.Request must not be
// used once its handler has returned.
func (s *Server) handler(operation string) micro.HandlerFunc {
	return func(request micro.Request) {
		data, inbox := request.Data(), request.Reply()
		s.requests.Go(func(ctx context.Context) {
			m := s.answer(ctx, operation, data)
			m.Subject = inbox
			_ = s.nc.PublishMsg(m) // the caller will time out
		})
	}
}

func (s *Server) answer(ctx context.Context, operation string, request []byte) *nats.Msg {
	reply, err := s.table.Ask(ctx, operation, request)
	if err != nil {
		return refusal(err)
	}
	if int64(len(reply)) > s.nc.MaxPayload() {
		return refusal(api.BadRequest("the reply is too large for one message: ask for less, by a filter or a limit"))
	}
	return &nats.Msg{Data: reply}
}

func refusal(err error) *nats.Msg {
	code := api.CodeFailed
	if known, ok := errors.AsType[*api.Error](err); ok {
		code = known.Code
	}
	message := pipeline.Brief(err.Error())
	text, _ := json.Marshal(message) // a string always encodes
	return &nats.Msg{
		Header: nats.Header{micro.ErrorCodeHeader: {code}, micro.ErrorHeader: {message}},
		Data:   fmt.Appendf(nil, `{"ok":false,"error":%s}`, text),
	}
}
