package yamldoc

import "reflect"

// Schema returns a JSON Schema of the documents that [Decode] accepts for the
// struct T. The fields' doc tags are its descriptions.
func Schema[T any]() map[string]any {
	root := reflect.TypeFor[T]()
	defs := definitions{}
	schema := defs.object(root)
	schema["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	schema["title"] = root.Name()
	schema["patternProperties"] = map[string]any{"^" + spareKeyPrefix: true}
	schema["$defs"] = defs
	return schema
}

// definitions holds each struct's schema once, since a struct may hold itself.
type definitions map[string]any

func (defs definitions) of(t reflect.Type) map[string]any {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch kind := kindOf(t); {
	case fieldsOf(t) != nil:
		if _, started := defs[t.Name()]; !started {
			defs[t.Name()] = nil
			defs[t.Name()] = defs.object(t)
		}
		return map[string]any{"$ref": "#/$defs/" + t.Name()}
	case readsJSON(t) || t.Kind() == reflect.Interface:
		return map[string]any{}
	case readsText(t) || kind == String:
		return map[string]any{"type": []string{"string", "number", "boolean", "null"}}
	case kind == List:
		item := defs.of(t.Elem())
		return map[string]any{"anyOf": []any{map[string]any{"type": "array", "items": item}, item}}
	case kind == Map:
		return map[string]any{"type": []string{"object", "null"}, "additionalProperties": defs.of(t.Elem())}
	case kind == Bool:
		return map[string]any{"type": []string{"boolean", "string", "null"}, "pattern": variable}
	default:
		return map[string]any{"type": []string{"number", "string", "null"}, "pattern": variable}
	}
}

// variable is the one kind of text that may stand for a number or a boolean.
const variable = `^\$\{\w+\}$`

func (defs definitions) object(t reflect.Type) map[string]any {
	properties := map[string]any{}
	for _, f := range fieldsOf(t) {
		property := defs.of(f.typ)
		property["description"] = f.doc
		properties[f.key] = property
	}
	schema := map[string]any{"properties": properties, "additionalProperties": false}
	if !readsJSON(t) { // a struct that reads itself has shorthands
		schema["type"] = []string{"object", "null"}
	}
	return schema
}
