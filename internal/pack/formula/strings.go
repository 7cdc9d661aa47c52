package formula

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// text accounts for a string that was just built.
func (e *evaluation) text(s string) (Value, error) { return String(s), e.reserve(len(s)) }

func toString(_ *evaluation, args []Value) (Value, error) { return String(args[0].String()), nil }

func mapText(convert func(string) string) implementation {
	return func(e *evaluation, args []Value) (Value, error) { return e.text(convert(args[0].text)) }
}

func trimWith(trim func(s, part string) string) implementation {
	return func(_ *evaluation, args []Value) (Value, error) {
		return String(trim(args[0].text, args[1].text)), nil
	}
}

func replace(e *evaluation, args []Value) (Value, error) {
	s, old, with := args[0].text, args[1].text, args[2].text
	// The result can be as large as the product of its inputs, so pay first.
	if err := e.reserve(len(s) + strings.Count(s, old)*len(with)); err != nil {
		return Value{}, err
	}
	return String(strings.ReplaceAll(s, old, with)), nil
}

func split(e *evaluation, args []Value) (Value, error) {
	var list builder
	for piece := range strings.SplitSeq(args[0].text, args[1].text) {
		if err := e.add(&list, String(piece)); err != nil {
			return Value{}, err
		}
	}
	return list.asList(), nil
}

func join(e *evaluation, args []Value) (Value, error) {
	var joined strings.Builder
	separator := ""
	for item := range args[0].Items() {
		if item.IsNull() {
			return Value{}, fmt.Errorf("an item %w", ErrNull)
		}
		if err := e.reserve(len(separator) + len(item.text)); err != nil {
			return Value{}, err
		}
		joined.WriteString(separator)
		joined.WriteString(item.text)
		if len(args) > 1 {
			separator = args[1].text
		}
	}
	return String(joined.String()), nil
}

func toJSON(e *evaluation, args []Value) (Value, error) {
	return e.text(frozen(args[0].AppendJSON(nil)))
}

func fromJSON(e *evaluation, args []Value) (Value, error) {
	raw := []byte(args[0].text)
	if !json.Valid(raw) {
		return Value{}, errors.New("the text is not JSON")
	}
	return JSON(raw), e.reserve(len(raw))
}

func toBase64(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }

func fromBase64(e *evaluation, args []Value) (Value, error) {
	raw, err := base64.StdEncoding.DecodeString(args[0].text)
	if err != nil {
		return Value{}, err
	}
	return e.text(frozen(raw))
}

func sha256Hex(s string) string {
	sum := sha256.Sum256([]byte(s))
	return hex.EncodeToString(sum[:])
}

func hmacHex(e *evaluation, args []Value) (Value, error) {
	mac := hmac.New(sha256.New, []byte(args[1].text))
	mac.Write([]byte(args[0].text))
	return e.text(hex.EncodeToString(mac.Sum(nil)))
}
