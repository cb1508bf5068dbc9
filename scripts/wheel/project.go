package main

import (
	"fmt"
	"log"
	"maps"
	"slices"

	"github.com/BurntSushi/toml"
)

// A project is the table of that name in pyproject.toml.
type project struct {
	Name, Version, Description, License string
	RequiresPython                      string `toml:"requires-python"`
	Classifiers, Dependencies           []string
	Extras                              map[string][]string `toml:"optional-dependencies"`
}

func readProject(path string) project {
	var file struct{ Project project }
	decoded, err := toml.DecodeFile(path, &file)
	check(err)
	for _, key := range decoded.Undecoded() {
		if key[0] == "project" {
			log.Fatalf("%s: the wheel would lack %s; add it to scripts/wheel", path, key)
		}
	}
	return file.Project
}

func (p project) metadata() []byte {
	text := fmt.Appendf(nil, "Metadata-Version: 2.4\nName: %s\nVersion: %s\nSummary: %s\nLicense-Expression: %s\nRequires-Python: %s\n",
		p.Name, p.Version, p.Description, p.License, p.RequiresPython)
	for _, classifier := range p.Classifiers {
		text = fmt.Appendf(text, "Classifier: %s\n", classifier)
	}
	for _, dependency := range p.Dependencies {
		text = fmt.Appendf(text, "Requires-Dist: %s\n", dependency)
	}
	for _, extra := range slices.Sorted(maps.Keys(p.Extras)) {
		text = fmt.Appendf(text, "Provides-Extra: %s\n", extra)
		for _, dependency := range p.Extras[extra] {
			text = fmt.Appendf(text, "Requires-Dist: %s; extra == %q\n", dependency, extra)
		}
	}
	return text
}
