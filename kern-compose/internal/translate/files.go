package translate

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path"
	"strconv"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxspec"
)

// A Grant is a secret or a config that a service has.
type Grant struct {
	types.FileReferenceConfig // with an absolute Target
	Kind                      string
	Object                    types.FileObjectConfig
}

// Grants are a service's secrets and configs.
func Grants(p *types.Project, c *types.ServiceConfig) (grants []Grant) {
	add := func(kind, dir string, use types.FileReferenceConfig, object types.FileObjectConfig) {
		if use.Target = cmp.Or(use.Target, use.Source); !path.IsAbs(use.Target) {
			use.Target = path.Join(dir, use.Target)
		}
		grants = append(grants, Grant{use, kind, object})
	}
	for _, use := range c.Secrets {
		add("secret", boxspec.SecretsDir, types.FileReferenceConfig(use), types.FileObjectConfig(p.Secrets[use.Source]))
	}
	for _, use := range c.Configs {
		add("config", "/", types.FileReferenceConfig(use), types.FileObjectConfig(p.Configs[use.Source]))
	}
	return grants
}

// LacksVariable is for a secret or a config that comes from one. An included file may have had it from its own .env.
func LacksVariable(p *types.Project, object types.FileObjectConfig) bool {
	_, set := p.Environment[object.Environment]
	return object.Environment != "" && !set && object.Content == ""
}

// source checks where a secret or a config comes from, and reports whether that is there.
func (s *service) source(key, kind, name string, object types.FileObjectConfig) bool {
	subject{s.translator, kind, name}.screen(fileKeys)
	if LacksVariable(s.Project, object) {
		s.report(plan.OnHost, key, "%s comes from the variable %s, which is not set; export it, or add it to .env", name, object.Environment)
		return false
	}
	return object.File == "" || s.exists(key, object.File)
}

func (s *service) files() {
	for _, grant := range Grants(s.Project, &s.config) {
		key, file := grant.Kind+"s", grant.Object.File
		present := s.source(key, grant.Kind, grant.Source, grant.Object)
		fields := s.ownership(key, grant)
		if grant.Kind == "config" && file != "" && len(fields) == 0 { // of any size, and live, as in Docker
			s.out.Mounts = append(s.out.Mounts, boxspec.Mount{Source: file, Target: grant.Target, ReadOnly: true})
			continue
		}
		if file == "" {
			// A box reads it at each start, so one value must not overwrite another that some box was made with.
			sum := sha256.Sum256([]byte(grant.Object.Content))
			file = fmt.Sprintf("%s/%s-%s-%x", plan.Folder(s.state, s.Name), grant.Kind, grant.Source, sum[:3])
			s.stack.Contents[file] = grant.Object.Content
			fmt.Fprintf(s.inputs, "%q", grant.Object.Content)
		} else if present {
			s.digest(key, file)
		}
		s.flag("secret", boxspec.JoinFields(append([]string{"source=" + file, "target=" + grant.Target}, fields...)...))
	}
}

func (s *service) ownership(key string, grant Grant) (fields []string) {
	for _, id := range [][2]string{{"uid", grant.UID}, {"gid", grant.GID}} {
		if _, err := strconv.ParseUint(id[1], 10, 31); err == nil {
			fields = append(fields, id[0]+"="+id[1])
		} else if id[1] != "" {
			s.report(plan.Fatal, key+"."+id[0], "%q is not a number", id[1])
		}
	}
	if mode := grant.Mode; mode != nil && *mode&^0o777 != 0 {
		s.report(plan.Fatal, key+".mode", "write it in octal, up to 0777")
	} else if mode != nil {
		fields = append(fields, "mode="+mode.String())
	}
	return fields
}

// digest counts a file that is copied into the boxes as part of them, so that up replaces them once it has changed.
func (s *service) digest(key, path string) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > boxspec.MaxSecretSize) {
		s.report(plan.OnHost, key, "%s is not a regular file of at most 1 MiB; list it under volumes", path)
		return
	}
	file, err := os.Open(path)
	if err == nil {
		defer file.Close()
		_, err = io.Copy(s.inputs, file)
	}
	if err != nil {
		s.report(plan.OnHost, key, "%v", err)
	}
}
