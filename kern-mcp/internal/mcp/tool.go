package mcp

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"kern/kern-mcp/internal/rpc"
	"kern/lib/spelling"
)

// A tool's parameters give both its schema and the check of its arguments. All are strings.
type tool struct {
	name, title, description string
	parameters               []parameter
	output                   object // the schema of its structured content, or nil
	readOnly, idempotent     bool
	openWorld                bool
	run                      func(ctx context.Context, args map[string]string) (*toolReply, error)
}

type parameter struct {
	name, description string
	byDefault         string // a parameter without one is required
	choices           []string
}

type toolReply struct {
	content    []object
	structured any
	isError    bool
}

func text(words string) object { return object{"type": "text", "text": words} }

func (t *tool) describe(speaking revision) object {
	properties, required := object{}, []string{}
	for _, p := range t.parameters {
		schema := object{"type": "string", "description": p.description}
		if properties[p.name] = schema; p.byDefault == "" {
			required = append(required, p.name)
		} else {
			schema["default"] = p.byDefault
		}
		if p.choices != nil {
			schema["enum"] = p.choices
		}
	}
	described := object{"name": t.name, "description": t.description,
		"inputSchema": object{"type": "object", "properties": properties, "required": required, "additionalProperties": false}}
	if speaking >= withAnnotations {
		described["annotations"] = object{"title": t.title, "readOnlyHint": t.readOnly, "destructiveHint": !t.readOnly,
			"idempotentHint": t.idempotent, "openWorldHint": t.openWorld}
	}
	if speaking >= withStructure {
		if described["title"] = t.title; t.output != nil {
			described["outputSchema"] = t.output
		}
	}
	return described
}

// record is the schema of an object that has all of these properties and no other.
func record(properties object) object {
	return object{"type": "object", "properties": properties, "required": slices.Sorted(maps.Keys(properties)), "additionalProperties": false}
}

func typed(name any) object { return object{"type": name} }

func listOf(items object) object { return object{"type": "array", "items": items} }

func (s *Server) parse(name string, arguments json.RawMessage) (*tool, map[string]string, error) {
	var names []string
	for i := range s.tools {
		if t := &s.tools[i]; t.name == name {
			args, err := t.parse(arguments)
			return t, args, err
		}
		names = append(names, s.tools[i].name)
	}
	return nil, nil, rpc.BadParams("there is no tool %.80q; %s", name, suggest(name, names))
}

func (t *tool) parse(arguments json.RawMessage) (map[string]string, error) {
	var given map[string]any
	if arguments != nil && json.Unmarshal(arguments, &given) != nil {
		return nil, rpc.BadParams("the arguments of %s must be an object", t.name)
	}
	var names []string
	for _, p := range t.parameters {
		names = append(names, p.name)
	}
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			return nil, rpc.BadParams("%s has no argument %.80q; %s", t.name, name, suggest(name, names))
		}
	}
	args := map[string]string{}
	for _, p := range t.parameters {
		value, isString := given[p.name].(string)
		switch {
		case given[p.name] == nil && p.byDefault == "":
			return nil, rpc.BadParams("%s needs the argument %q", t.name, p.name)
		case given[p.name] == nil:
			value = p.byDefault
		case !isString:
			return nil, rpc.BadParams("the argument %q of %s must be a string", p.name, t.name)
		case p.choices != nil && !slices.Contains(p.choices, value):
			return nil, rpc.BadParams("the argument %q of %s cannot be %.40q; %s", p.name, t.name, value, suggest(value, p.choices))
		}
		args[p.name] = value
	}
	return args, nil
}

func suggest(word string, choices []string) string {
	if nearest, ok := spelling.Nearest(word, choices); ok {
		return "did you mean " + nearest + "?"
	}
	return "the choices are " + strings.Join(choices, ", ")
}
