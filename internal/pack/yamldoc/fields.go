package yamldoc

import (
	"encoding"
	"encoding/json"
	"reflect"
	"strings"
)

// A field is a struct field that a document can set.
type field struct {
	key string
	doc string
	typ reflect.Type
}

// fieldsOf lists t's fields that have a json name, with those of the structs
// that it embeds. It returns nil for any other type than a struct.
func fieldsOf(t reflect.Type) (fields []field) {
	if t.Kind() != reflect.Struct {
		return nil
	}
	for _, f := range reflect.VisibleFields(t) {
		if key, _, _ := strings.Cut(f.Tag.Get("json"), ","); key != "" && key != "-" {
			fields = append(fields, field{key, f.Tag.Get("doc"), f.Type})
		}
	}
	return fields
}

func readsJSON(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
}

func readsText(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]())
}

// kindOf returns the kind of value that a type with no methods of its own takes.
func kindOf(t reflect.Type) Kind {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return Map
	case reflect.Slice:
		return List
	case reflect.String:
		return String
	case reflect.Bool:
		return Bool
	default:
		return Number
	}
}
