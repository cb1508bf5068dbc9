package stack

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kern/kern-compose/internal/plan"
	"kern/lib/boxstore"
)

// The labels are Docker Compose's, but for boxLabel.
const (
	ProjectLabel = "com.docker.compose.project"
	ServiceLabel = "com.docker.compose.service"
	filesLabel   = ProjectLabel + ".config_files"
	folderLabel  = ProjectLabel + ".working_dir"
	numberLabel  = "com.docker.compose.container-number"
	oneOffLabel  = "com.docker.compose.oneoff"
	hashLabel    = "com.docker.compose.config-hash"
	needsLabel   = "com.docker.compose.depends_on"
	volumeLabel  = "com.docker.compose.volume"

	// boxLabel has the box's own name, which tells a member from a box that has the labels from its image.
	boxLabel = "kern.compose.box"
)

// A Member is a box of a stack, as it was when read.
type Member struct{ *boxstore.Box }

// Stack is empty for a box that kern compose did not make.
func (m Member) Stack() string {
	if m.Spec.Labels[boxLabel] != m.Spec.Name {
		return ""
	}
	return m.Spec.Labels[ProjectLabel]
}

// Service is the name of its service.
func (m Member) Service() string { return m.Spec.Labels[ServiceLabel] }

// Files are those that it was made from, with commas between.
func (m Member) Files() string { return m.Spec.Labels[filesLabel] }

// IsFromFiles reports whether a member was made from the files that the project has now.
func (s *Stack) IsFromFiles(m Member) bool { return m.Files() == s.files() }

// Number counts a service's boxes from 1. It is 0 for a box of kern compose run.
func (m Member) Number() int {
	number, _ := strconv.Atoi(m.Spec.Labels[numberLabel])
	return number
}

// OneOff reports whether kern compose run made it.
func (m Member) OneOff() bool { return m.Number() == 0 }

// Needs are its service's depends_on.
func (m Member) Needs() (needs []plan.Need) {
	for text := range strings.SplitSeq(m.Spec.Labels[needsLabel], ",") {
		if fields := strings.Split(text, ":"); len(fields) >= 3 {
			needs = append(needs, plan.Need{Service: fields[0], Condition: fields[1], Restart: fields[2] == "true", Optional: len(fields) > 3})
		}
	}
	return needs
}

// labels adds to those of a box or a volume the ones that say whose it is.
func (s *Stack) labels(own map[string]string) map[string]string {
	own[ProjectLabel], own[filesLabel], own[folderLabel] = s.Name, s.files(), s.Dir
	return own
}

func (s *Stack) files() string { return strings.Join(s.Paths(), ",") }

func (s *Stack) labelFlags(b *blueprint) (flags []string) {
	var needs []string
	for _, need := range b.Needs {
		if needs = append(needs, fmt.Sprint(need.Service, ":", need.Condition, ":", need.Restart)); need.Optional {
			needs[len(needs)-1] += ":optional"
		}
	}
	oneOff := "False"
	if b.number == 0 {
		oneOff = "True"
	}
	for key, value := range s.labels(map[string]string{
		ServiceLabel: b.Name, boxLabel: b.box, numberLabel: strconv.Itoa(b.number), oneOffLabel: oneOff, hashLabel: b.hash(), needsLabel: strings.Join(needs, ","),
	}) {
		flags = append(flags, "--label="+key+"="+value)
	}
	return flags
}

// Keep returns the members that keep chooses.
func Keep(members []Member, keep func(Member) bool) []Member {
	return slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !keep(m) })
}

// Choose returns the members of the services, or with none all. A service that has no box adds nothing.
func Choose(members []Member, services []string) []Member {
	return Keep(members, func(m Member) bool { return len(services) == 0 || slices.Contains(services, m.Service()) })
}

func byService(members []Member) map[string][]Member {
	services := map[string][]Member{}
	for _, member := range members {
		services[member.Service()] = append(services[member.Service()], member)
	}
	return services
}

func ids(members []Member) (ids []string) {
	for _, member := range members {
		ids = append(ids, member.Spec.ID)
	}
	return ids
}
