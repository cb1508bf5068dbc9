package load

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"kern/lib/boxnet"
	"kern/lib/spelling"
)

type table = map[string]any

// A converter writes kern's own format as the keys of a compose file.
type converter struct {
	top     table
	name    string // of the box in hand
	service table
}

func fromTOML(text string) (table, error) {
	var file table
	if _, err := toml.Decode(strings.ReplaceAll(text, "\r\n", "\n"), &file); err != nil {
		return nil, err
	}
	escapeDollars(file)
	c := &converter{top: table{}}
	for _, key := range slices.Sorted(maps.Keys(file)) {
		convert := map[string]func(string, table) error{"box": c.box, "network": c.network}[key]
		entries, isTable := file[key].(table)
		if key == "name" {
			continue // package project has read it
		} else if convert == nil || !isTable {
			return nil, fmt.Errorf("%q cannot stand at the top; write name = \"...\", [box.NAME] or [network.NAME]", key)
		}
		for _, name := range slices.Sorted(maps.Keys(entries)) {
			entry, isTable := entries[name].(table)
			if !isTable {
				return nil, fmt.Errorf("%s.%s must be a table; write [%[1]s.NAME] above its keys", key, name)
			} else if err := convert(name, entry); err != nil {
				return nil, fmt.Errorf("[%s.%s]: %w", key, name, err)
			}
		}
	}
	if len(c.top) == 0 {
		return nil, errors.New("it has no [box.NAME] table")
	}
	return c.top, nil
}

var dollars = regexp.MustCompile(`\$?\$\{|\$`)

// escapeDollars leaves only ${...} to be interpolated, so that a shell command reads as it does after kern box.
func escapeDollars(value any) any {
	switch value := value.(type) {
	case string:
		return dollars.ReplaceAllStringFunc(value, func(found string) string {
			if found == "$" {
				return "$$"
			}
			return found
		})
	case int64:
		return int(value)
	case []any:
		for i := range value {
			value[i] = escapeDollars(value[i])
		}
	case table:
		for key := range value {
			value[key] = escapeDollars(value[key])
		}
	}
	return value
}

// at returns the table at a path below another, which it creates if need be.
func at(parent table, path ...string) table {
	for _, key := range path {
		if _, exists := parent[key].(table); !exists {
			parent[key] = table{}
		}
		parent = parent[key].(table)
	}
	return parent
}

func (c *converter) box(name string, entry table) error {
	c.name, c.service = name, at(c.top, "services", name)
	given := map[string]string{}
	for _, written := range slices.Sorted(maps.Keys(entry)) {
		key := canonicalKey(written)
		rule, known := boxKeys[key]
		if nearest, ok := spelling.Nearest(key, slices.Sorted(maps.Keys(boxKeys))); !known && ok {
			return fmt.Errorf("there is no key %q; did you mean %q?", written, nearest)
		} else if !known {
			return fmt.Errorf("there is no key %q; the keys are the flags of 'kern box', and command, depends_on, profiles, build and replicas", written)
		} else if other := given[key]; other != "" {
			return fmt.Errorf("%s and %s are the same key; keep one", other, written)
		}
		given[key] = written
		value, err := rule.shape(entry[written])
		if err == nil && rule.convert != nil {
			value, err = rule.convert(c, value)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", written, err)
		} else if path := strings.Split(rule.to, "."); value != nil {
			at(c.service, path[:len(path)-1]...)[path[len(path)-1]] = value
		}
	}
	c.imply()
	return nil
}

// imply adds what kern box takes as given.
func (c *converter) imply() {
	if c.service["x-kern-rootfs"] != nil && c.service["image"] == nil {
		c.service["image"] = "scratch" // the model must have one
	}
	if c.service["x-kern-egress-allow"] != nil && c.service["network_mode"] == nil && c.service["networks"] == nil {
		c.service["network_mode"] = "bridge"
	}
	if aliases, given := c.service[aliasesKey].([]any); given {
		delete(c.service, aliasesKey)
		if c.service["networks"] == nil {
			at(c.service, "networks", "default")
		}
		for _, network := range at(c.service, "networks") {
			own, _ := network.(table)["aliases"].([]any)
			network.(table)["aliases"] = append(own, aliases...)
		}
	}
}

func (c *converter) network(name string, entry table) error {
	network := at(c.top, "networks", name)
	for key, value := range entry {
		switch _, isBool := value.(bool); {
		case isBool && (key == "internal" || key == "external"):
			network[key] = value
		case key == "subnet":
			if _, err := boxnet.ParseNetwork(fmt.Sprint("n,subnet=", value)); err != nil && !strings.Contains(fmt.Sprint(value), "${") {
				return errors.Unwrap(err)
			}
			network["ipam"] = table{"config": []any{table{key: value}}}
		default:
			return fmt.Errorf("%s: the keys are subnet, and internal and external, which are true or false", key)
		}
	}
	return nil
}
