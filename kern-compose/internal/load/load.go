// Package load reads compose files, in YAML or in kern's TOML, into compose-go's model.
package load

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/project"
	"kern/lib/boxspec"
)

// A Model is a loaded stack. Its Services are the chosen ones, and the rest are among its DisabledServices.
type Model struct {
	*types.Project
	Keys map[string]any // the same as it was written, in the long syntax

	Problems       []plan.Problem
	ShellVariables []string
}

// rawFormat is that of kern box --env-file.
const rawFormat = "raw"

// Load loads a project and chooses its services.
func Load(request *plan.Request) (m *Model, err error) {
	defer func() {
		if cause := recover(); cause != nil { // the loader takes the shape of some values on trust
			m, err = nil, fmt.Errorf("%s: a value has the wrong shape: %v", strings.Join(request.Paths(), ", "), cause)
		}
	}()
	dotenv.RegisterFormat(rawFormat, readRaw)
	if err := checkReferences(&request.Project); err != nil {
		return nil, err
	}
	details := types.ConfigDetails{WorkingDir: request.Dir, Environment: request.Env}
	for _, file := range request.Files {
		config := types.ConfigFile{Filename: file.Path, Content: append([]byte{}, file.Content...)}
		if file.IsTOML() {
			if config.Config, err = fromTOML(string(file.Content)); err != nil {
				return nil, fmt.Errorf("%s: %w", file.Path, err)
			}
		}
		details.ConfigFiles = append(details.ConfigFiles, config)
	}
	used := map[string]bool{}
	configure := func(o *loader.Options) {
		o.SetProjectName(request.Name, true)
		o.Profiles, o.SkipResolveEnvironment = request.Profiles, true
		o.Interpolate.LookupValue = func(name string) (string, bool) {
			used[name] = true
			return details.LookupEnv(name)
		}
	}
	m = new(Model)
	if m.Keys, err = loader.LoadModelWithContext(context.Background(), details, configure); err != nil {
		return nil, err
	}
	splitOneLetterVolumes(m.Keys)
	options := loader.ToOptions(&details, []func(*loader.Options){configure})
	options.Profiles = append(options.Profiles, profilesOf(m.Keys, request.Services)...)
	if m.Project, err = loader.ModelToProject(m.Keys, options, details); err != nil {
		return nil, err
	}
	if err := m.choose(request); err != nil {
		return nil, err
	}
	if err := m.resolveEnvironment(); err != nil {
		return nil, err
	}
	m.noteShellVariables(used)
	return m, m.CheckContainerNameUnicity()
}

// splitOneLetterVolumes undoes the loader's reading of v:/data as a path on a drive of Windows.
func splitOneLetterVolumes(keys map[string]any) {
	services, _ := keys["services"].(map[string]any)
	for _, service := range services {
		mounts, _ := service.(map[string]any)["volumes"].([]any)
		for _, item := range mounts {
			mount, _ := item.(map[string]any)
			if name, target, _ := strings.Cut(fmt.Sprint(mount["target"]), ":"); mount["source"] == nil && len(name) == 1 && name != "/" && target != "" {
				mount["source"], mount["target"] = name, target
			}
		}
	}
}

// profilesOf are those that naming the services turns on.
func profilesOf(keys map[string]any, names []string) (profiles []string) {
	services, _ := keys["services"].(map[string]any)
	for _, name := range names {
		service, _ := services[name].(map[string]any)
		listed, _ := service["profiles"].([]any)
		for _, profile := range listed {
			profiles = append(profiles, fmt.Sprint(profile))
		}
	}
	return profiles
}

// choose does not use WithSelectedServices, which copies the project once for each service that it drops.
func (m *Model) choose(request *plan.Request) error {
	for _, name := range slices.Concat(request.Services, slices.Collect(maps.Keys(request.Scale))) {
		if _, known := m.Services[name]; !known {
			return plan.NoSuchService(name, m.ServiceNames())
		}
	}
	for name, count := range request.Scale {
		service := m.Services[name]
		service.SetScale(count)
		m.Services[name] = service
	}
	if service, known := m.Services[request.Once]; known {
		if service.Restart = boxspec.RestartNo; service.Deploy != nil {
			service.Deploy.RestartPolicy = nil
		}
		m.Services[request.Once] = service
	}
	chosen := map[string]bool{}
	var add func(name string)
	add = func(name string) {
		if chosen[name] {
			return
		}
		chosen[name] = true
		for needed := range m.Services[name].DependsOn {
			if !request.NoDeps {
				add(needed)
			}
		}
	}
	for _, name := range request.Services {
		add(name)
	}
	for name, service := range m.Services {
		if len(chosen) > 0 && !chosen[name] {
			m.DisabledServices[name] = service
			delete(m.Services, name)
		}
	}
	return nil
}

// resolveEnvironment reads each env_file. One that is missing depends on the host, so it is a problem and no error.
func (m *Model) resolveEnvironment() (err error) {
	for name, service := range m.Services {
		var present []types.EnvFile
		for _, file := range service.EnvFiles {
			if _, err := os.Stat(file.Path); os.IsNotExist(err) && bool(file.Required) {
				m.Problems = append(m.Problems, plan.Problem{
					Kind: "service", Name: name, Key: "env_file", Level: plan.OnHost,
					Text: file.Path + " does not exist; create it, or give it required: false",
				})
			} else if err := project.CheckEnvFile(file.Path); err != nil {
				return err
			} else {
				present = append(present, file)
			}
		}
		service.EnvFiles = present
		m.Services[name] = service
	}
	m.Project, err = m.WithServicesEnvironmentResolved(true)
	return err
}

func readRaw(_ io.Reader, path string, variables map[string]string, lookup func(string) (string, bool)) error {
	lines, err := boxspec.UserEnv([]string{path}, nil)
	for _, line := range lines {
		name, value, set := strings.Cut(line, "=")
		if !set {
			value, set = lookup(name)
		}
		if set {
			variables[name] = value
		}
	}
	return err
}

// noteShellVariables adds to those that were interpolated the ones that are passed on by their bare names.
func (m *Model) noteShellVariables(used map[string]bool) {
	for _, service := range m.Services {
		passed := []types.MappingWithEquals{service.Environment}
		if service.Build != nil {
			passed = append(passed, service.Build.Args)
		}
		for _, variables := range passed {
			for name, value := range variables {
				used[name] = used[name] || value != nil && *value == os.Getenv(name)
			}
		}
	}
	for _, secret := range m.Secrets {
		used[secret.Environment] = true
	}
	for _, config := range m.Configs {
		used[config.Environment] = true
	}
	for _, name := range slices.Sorted(maps.Keys(used)) {
		if _, set := os.LookupEnv(name); set && used[name] {
			m.ShellVariables = append(m.ShellVariables, name)
		}
	}
}
