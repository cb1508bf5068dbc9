package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"kern/lib/boxspec"

	"golang.org/x/sys/unix"
)

// maxSecretSize is twice what Docker takes.
const maxSecretSize = 1 << 20

// A secret has either a variable or a file.
type secret struct{ id, variable, file string }

// parseSecret takes the value of --secret. An id alone names a variable if that is set, and else a file.
func parseSecret(text string) (secret, error) {
	values := map[string]string{}
	err := boxspec.EachField(text, func(key, value string) error {
		if key == "source" {
			key = "src"
		}
		if !slices.Contains([]string{"id", "src", "env", "type"}, key) {
			return fmt.Errorf("%q is not one of id, src, env and type", key)
		}
		values[key] = value
		return nil
	})
	id, kind := values["id"], values["type"]
	_, namesVariable := os.LookupEnv(id)
	switch {
	case err != nil:
		return secret{}, err
	case id == "":
		return secret{}, errors.New("it needs an id")
	case kind != "" && kind != "env" && kind != "file", values["env"] != "" && (values["src"] != "" || kind == "file"):
		return secret{}, errors.New("it must come from either a file or a variable")
	case kind == "env", values["env"] != "", kind == "" && values["src"] == "" && namesVariable:
		return secret{id: id, variable: cmp.Or(values["env"], values["src"], id)}, nil
	}
	return secret{id: id, file: cmp.Or(values["src"], id)}, nil
}

// readSecret withholds from the context a secret that comes from a file.
func (in *inputs) readSecret(text string) (id, content string, err error) {
	s, err := parseSecret(text)
	if id = s.id; err != nil {
		return "", "", err
	} else if s.variable != "" {
		content, set := os.LookupEnv(s.variable)
		if !set {
			return "", "", fmt.Errorf("the variable %s is not set", s.variable)
		}
		return id, content, nil
	}
	file, err := os.Open(s.file)
	if err != nil {
		return "", "", err
	}
	defer file.Close()
	var stat unix.Stat_t
	read, err := io.ReadAll(io.LimitReader(file, maxSecretSize+1))
	if len(read) > maxSecretSize {
		err = errors.New("it is over the limit of 1 MiB")
	}
	err = cmp.Or(err, unix.Fstat(int(file.Fd()), &stat))
	in.withhold(&stat, "it is the secret "+id)
	return id, string(read), err
}
