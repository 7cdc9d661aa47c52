package api

import (
	"fmt"
)

// The codes of an [Error].
const (
	CodeBadRequest = "400"
	CodeNotFound   = "404"
	CodeFailed     = "500"
)

// An Error is the service's refusal or failure.
type Error struct {
	// Code is as in HTTP, such as [CodeNotFound].
	Code    string
	Message string
}

func (e *Error) Error() string { return e.Message }

// BadRequest returns an [Error] for a request that can never succeed.
func BadRequest(format string, args ...any) error {
	return &Error{CodeBadRequest, fmt.Sprintf(format, args...)}
}

// NotFound returns an [Error] for a request that names what does not exist.
func NotFound(format string, args ...any) error {
	return &Error{CodeNotFound, fmt.Sprintf(format, args...)}
}
