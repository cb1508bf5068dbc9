package main

import (
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// maxSecretSize is twice what Docker takes.
const maxSecretSize = 1 << 20

// readSecret takes the value of --secret. One that comes from a file is withheld from the context.
func (in *inputs) readSecret(text string) (id, content string, err error) {
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return "", "", errors.New("write id=NAME,src=FILE or id=NAME,env=VARIABLE")
	}
	values := map[string]string{}
	for _, field := range fields {
		key, value, _ := strings.Cut(field, "=")
		switch key = strings.ToLower(strings.TrimSpace(key)); key {
		case "source":
			values["src"] = value
		case "id", "src", "env", "type":
			values[key] = value
		default:
			return "", "", fmt.Errorf("%q is not one of id, src, env and type", key)
		}
	}
	id, kind := values["id"], values["type"]
	_, namesVariable := os.LookupEnv(id)
	switch {
	case id == "":
		return "", "", errors.New("it needs an id")
	case kind != "" && kind != "env" && kind != "file", values["env"] != "" && (values["src"] != "" || kind == "file"):
		return "", "", errors.New("it must come from either a file or a variable")
	case kind == "env", values["env"] != "", kind == "" && values["src"] == "" && namesVariable:
		variable := cmp.Or(values["env"], values["src"], id)
		content, set := os.LookupEnv(variable)
		if !set {
			return "", "", fmt.Errorf("the variable %s is not set", variable)
		}
		return id, content, nil
	}
	file, err := os.Open(cmp.Or(values["src"], id))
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
