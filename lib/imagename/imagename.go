// Package imagename reads image names as Docker does. It uses no regular
// expressions, since kern-box parses a name on every start.
package imagename

import (
	"errors"
	"fmt"
	"strings"
)

const (
	hub        = "docker.io"
	library    = "library/"
	defaultTag = "latest"

	maxRepositoryLength = 255
	maxTagLength        = 128

	digits = "0123456789"
	lower  = "abcdefghijklmnopqrstuvwxyz"
	upper  = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
)

// DigestPrefix starts every digest that kern accepts.
const DigestPrefix = "sha256:"

// A Name is the full name of an image. Exactly one of Tag and Digest is set.
type Name struct {
	Registry string // host, with its port if it has one
	Path     string
	Tag      string
	Digest   string
}

// Parse completes a name as users type it. A digest overrules a tag beside it.
func Parse(text string) (Name, error) {
	var name Name
	rest, digest, pinned := strings.Cut(text, "@")
	name.Registry, name.Path = hub, rest
	if first, path, ok := strings.Cut(rest, "/"); ok && NamesRegistry(first) {
		name.Registry, name.Path = first, path
	}
	if name.Registry == "index."+hub {
		name.Registry = hub
	}
	if name.Registry == hub && !strings.Contains(name.Path, "/") {
		name.Path = library + name.Path
	}
	var tagged bool
	if name.Path, name.Tag, tagged = strings.Cut(name.Path, ":"); !tagged {
		name.Tag = defaultTag
	}

	var err error
	switch {
	case IsDigest(DigestPrefix + text):
		err = errors.New("it is an image id; give a name such as alpine:3")
	case strings.Contains(text, "://"):
		err = errors.New("it is a URL; leave out the part up to ://")
	case !validRegistry(name.Registry):
		err = errors.New("the registry must be HOST or HOST:PORT")
	case name.Path != strings.ToLower(name.Path):
		err = errors.New("the repository must be in lower case")
	case !every(name.Path, "/", validComponent):
		err = errors.New("the repository must be letters and digits joined by / . _ or -, as in team/my-app")
	case len(name.Repository()) > maxRepositoryLength:
		err = fmt.Errorf("the repository must be at most %d characters", maxRepositoryLength)
	case !validTag(name.Tag):
		err = fmt.Errorf("the tag must be 1 to %d letters, digits, _ . or -, and not start with . or -", maxTagLength)
	case pinned && !IsDigest(digest):
		err = errors.New("the digest must be sha256: and 64 lower-case hex digits")
	}
	if err != nil {
		return Name{}, fmt.Errorf("invalid image name %q: %w", text, err)
	}
	if pinned {
		name.Tag, name.Digest = "", digest
	}
	return name, nil
}

// NamesRegistry reports whether what stands before a name's first slash is a host, and not a user of Docker Hub.
func NamesRegistry(first string) bool {
	return first == "localhost" || strings.ContainsAny(first, ".:")
}

// Repository is the name without its tag or digest.
func (n Name) Repository() string { return n.Registry + "/" + n.Path }

// ShortRepository is Repository without the parts that Parse would add.
func (n Name) ShortRepository() string {
	if n.Registry != hub {
		return n.Repository()
	}
	if official, ok := strings.CutPrefix(n.Path, library); ok && !strings.Contains(official, "/") {
		return official
	}
	return n.Path
}

// String is the full name, such as docker.io/library/alpine:latest.
func (n Name) String() string { return n.Repository() + n.version() }

// Short is the name for people to read, such as alpine:latest.
func (n Name) Short() string { return n.ShortRepository() + n.version() }

func (n Name) version() string {
	if n.Digest != "" {
		return "@" + n.Digest
	}
	return ":" + n.Tag
}

// IsDigest reports whether text is a SHA-256 digest, and so safe in a path.
func IsDigest(text string) bool {
	hex, ok := strings.CutPrefix(text, DigestPrefix)
	return ok && len(hex) == 64 && IsHex(hex)
}

// IsHex reports whether text is one or more lower-case hex digits.
func IsHex(text string) bool { return madeOf(text, digits+"abcdef") }

func validRegistry(registry string) bool {
	host, port, hasPort := strings.Cut(registry, ":")
	return (!hasPort || madeOf(port, digits)) && every(host, ".", func(label string) bool {
		return madeOf(label, lower+upper+digits+"-") && strings.Trim(label, "-") == label
	})
}

func validComponent(component string) bool {
	if component == "" || strings.Trim(component, "._-") != component {
		return false
	}
	alphanumeric := func(r rune) bool { return strings.ContainsRune(lower+digits, r) }
	for separator := range strings.FieldsFuncSeq(component, alphanumeric) {
		if separator != "." && separator != "_" && separator != "__" && !madeOf(separator, "-") {
			return false
		}
	}
	return true
}

func validTag(tag string) bool {
	return madeOf(tag, lower+upper+digits+"_.-") && len(tag) <= maxTagLength && tag[0] != '.' && tag[0] != '-'
}

func madeOf(text, alphabet string) bool { return text != "" && strings.Trim(text, alphabet) == "" }

func every(text, separator string, valid func(part string) bool) bool {
	for part := range strings.SplitSeq(text, separator) {
		if !valid(part) {
			return false
		}
	}
	return true
}
