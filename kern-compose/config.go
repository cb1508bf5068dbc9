package main

import (
	"cmp"
	"os"
	"slices"

	"kern/kern-compose/internal/plan"
)

// render loads the stack with its text in a format. What depends on this host is only noted.
func render(in *invocation, format string) (*plan.Stack, error) {
	s, err := in.find()
	if err != nil {
		return nil, err
	}
	p, err := load(s, plan.Request{Services: in.Args(), Format: format})
	if err != nil {
		return nil, err
	}
	return p, review(p.Problems, plan.Fatal)
}

func config(in *invocation) error {
	format := in.String("format", plan.YAML, "print a `FORMAT`: yaml or json")
	asJSON := in.Bool("json", false, "the same as --format json")
	quiet := in.BoolP("quiet", "q", false, "only check")
	services := in.Bool("services", false, "print only the names of the services")
	volumes := in.Bool("volumes", false, "print only those of their volumes")
	images := in.Bool("images", false, "print only those of their images")
	profiles := in.Bool("profiles", false, "print only those of the profiles")
	err := in.parse("[flags] [SERVICE...]", `Check the files, and print them as one, with every variable and default filled in.
What no host could run is refused, and what this host cannot is noted.`, "kern compose config", "kern compose stack.toml config >compose.yaml")
	if err = cmp.Or(err, in.exclusive("format json quiet services volumes images profiles")); err != nil {
		return err
	} else if *asJSON {
		*format = plan.JSON
	} else if *format != plan.YAML && *format != plan.JSON {
		return in.command.UsageError("--format takes yaml or json")
	}
	p, err := render(in, *format)
	if err != nil || *quiet {
		return err
	}
	var names []string
	for _, service := range p.Services {
		if *services {
			names = append(names, service.Name)
		} else if *images && service.Image != "" && !slices.Contains(names, service.Image) {
			names = append(names, service.Image)
		}
	}
	for _, volume := range p.Volumes {
		if *volumes && volume.Used {
			names = append(names, volume.Key)
		}
	}
	if *profiles {
		names = p.Profiles
	}
	if *services || *volumes || *images || *profiles {
		return printLines(names)
	}
	_, err = os.Stdout.WriteString(p.Text)
	return err
}

func kube(in *invocation) error {
	err := in.parse("[flags] [SERVICE...]", "Print the stack as Kubernetes manifests, and name each key that they do not carry.",
		"kern compose kube | kubectl apply -f -")
	if err != nil {
		return err
	}
	p, err := render(in, plan.Kube)
	if err == nil {
		_, err = os.Stdout.WriteString(p.Text)
	}
	return err
}
