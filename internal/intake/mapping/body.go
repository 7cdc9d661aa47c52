package mapping

import (
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
	"golang.org/x/text/encoding/htmlindex"
)

const formType = "application/x-www-form-urlencoded"

// decodeBody returns a body as valid JSON. A JSON object or array is taken as
// such under any Content-Type, since many clients label all that they send as a
// form. For the same reason a form must also look like one.
func decodeBody(body []byte, contentType, formField string) (string, error) {
	mediaType, charset := parseContentType(contentType)
	text, err := decodeText(asString(body), charset)
	if err != nil {
		return "", err
	}
	text = strings.Trim(text, " \t\r\n")
	switch {
	case text == "":
		return "", errors.New("the body is empty")
	case text[0] == '{' || text[0] == '[':
		return text, checkJSON(text)
	case strings.EqualFold(mediaType, formType) && strings.Contains(text, "=") && !strings.Contains(text, "\n"):
		return decodeForm(text, charset, formField)
	default:
		return "", errors.New("the body is neither a JSON object or array, nor a form sent as " + formType)
	}
}

func parseContentType(contentType string) (mediaType, charset string) {
	if !strings.Contains(contentType, ";") {
		return contentType, ""
	}
	mediaType, parameters, _ := mime.ParseMediaType(contentType) // malformed parameters say nothing
	return mediaType, parameters["charset"]
}

// decodeText returns text as UTF-8 without a byte order mark.
func decodeText(text, charset string) (string, error) {
	if charset != "" && !strings.EqualFold(charset, "utf-8") {
		encoding, err := htmlindex.Get(charset)
		if err != nil {
			return "", fmt.Errorf("the charset %.40q is unknown", charset)
		}
		text, err = encoding.NewDecoder().String(text)
		if err != nil {
			return "", fmt.Errorf("the body is not in its charset: %w", err)
		}
	}
	if !utf8.ValidString(text) {
		return "", errors.New("the body is not UTF-8, and its Content-Type names no other charset")
	}
	return strings.TrimPrefix(text, "\ufeff"), nil
}

// decodeForm returns the JSON in the field formField, or else the form as an
// object, in which a repeated field is an array.
func decodeForm(text, charset, formField string) (string, error) {
	form, err := url.ParseQuery(text)
	if err != nil {
		return "", fmt.Errorf("the form is malformed: %w", err)
	}
	if formField != "" && form.Has(formField) {
		return decodeBody(asBytes(form.Get(formField)), "application/json; charset="+charset, "")
	}
	object := make(map[string]any, len(form))
	for name, values := range form {
		name, err = decodeText(name, charset)
		if err != nil {
			return "", err
		}
		for i := range values {
			values[i], err = decodeText(values[i], charset)
			if err != nil {
				return "", err
			}
		}
		object[name] = values
		if len(values) == 1 {
			object[name] = values[0]
		}
	}
	var encoded strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	err = encoder.Encode(object)
	return strings.TrimSpace(encoded.String()), err
}

func checkJSON(text string) error {
	// Depth goes first, because validation recurses.
	if tooDeep(text) {
		return fmt.Errorf("the body nests deeper than the limit of %d levels", MaxDepth)
	}
	if gjson.Valid(text) {
		return nil
	}
	// The slower parser says what is wrong, and where.
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(asBytes(text), &struct{}{})); ok {
		return fmt.Errorf("the body is not valid JSON at byte %d: %w", syntax.Offset, syntax)
	}
	return errors.New("the body is not valid JSON")
}

func tooDeep(text string) bool {
	// Counting is many times faster than scanning, and settles most bodies.
	if strings.Count(text, "{")+strings.Count(text, "[") <= MaxDepth {
		return false
	}
	depth := 0
	for i := 0; i < len(text) && depth <= MaxDepth; i++ {
		switch text[i] {
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		case '"':
			for i++; i < len(text) && text[i] != '"'; i++ {
				if text[i] == '\\' {
					i++
				}
			}
		}
	}
	return depth > MaxDepth
}
