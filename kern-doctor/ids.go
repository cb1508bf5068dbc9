package main

import (
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/user"
	"regexp"
	"strconv"
	"strings"

	"kern/lib/cli"
	"kern/lib/diagnosis"
	"kern/lib/idmap"
)

func tryIDMaps() (string, error) {
	pool, err := idmap.Available()
	if err != nil {
		return "", err
	}
	ids := pool.Map(idmap.Owner{})
	if err := newTrial(diagnosis.Other, keeperNamespaces).runMapped(ids, func() {}); err != nil {
		return "", err
	}
	if pool.Lack != "" {
		return "", shortfall{&cli.Hinted{Err: fmt.Errorf("programs that change user will fail in a box: %s", pool.Lack), Hint: rangeCommands()}}
	}
	return fmt.Sprintf("mapped %d users and %d groups", count(ids.UIDs), count(ids.GIDs)), nil
}

func count(extents idmap.Extents) (ids uint64) {
	for _, e := range extents {
		ids += uint64(e.Count)
	}
	return ids
}

// The range that useradd gives an account, and where it starts the first.
const rangeSize, firstSubordinate = 65536, 100000

// rangeCommands gives the caller all that it lacks of a range: the helpers, and a line in each file.
func rangeCommands() string {
	if os.Geteuid() == 0 { // it has the ids of the namespace that it is in
		return ""
	}
	var commands []string
	if !installed("newuidmap") || !installed("newgidmap") {
		commands = append(commands, installHelpers())
	}
	uid := strconv.Itoa(os.Geteuid())
	name := uid
	if account, err := user.LookupId(uid); err == nil && regexp.MustCompile(`^[\w.-]+$`).MatchString(account.Username) {
		name = account.Username
	}
	for _, path := range []string{"/etc/subuid", "/etc/subgid"} {
		content, _ := os.ReadFile(path) // a missing file has no ranges
		first, has := freeRange(string(content), name, uid)
		if has {
			continue
		}
		if len(content) > 0 && content[len(content)-1] != '\n' {
			commands = append(commands, "echo | sudo tee -a "+path)
		}
		commands = append(commands, fmt.Sprintf("echo %s:%d:%d | sudo tee -a %s", name, first, rangeSize, path))
	}
	return strings.Join(commands, "\n")
}

// freeRange finds the lowest range that overlaps nobody's, and reports whether the caller has one already.
func freeRange(file, name, uid string) (first uint64, has bool) {
	var taken [][2]uint64
	for line := range strings.Lines(file) {
		owner, numbers, _ := strings.Cut(strings.TrimSpace(line), ":")
		var start, size uint64
		if _, err := fmt.Sscanf(numbers, "%d:%d", &start, &size); err == nil && size > 0 && start+size <= math.MaxUint32 {
			taken, has = append(taken, [2]uint64{start, start + size}), has || owner == name || owner == uid
		}
	}
	first = firstSubordinate
	for moved := true; moved; {
		moved = false
		for _, span := range taken {
			if first < span[1] && span[0] < first+rangeSize {
				first, moved = span[1], true
			}
		}
	}
	return first, has
}

func installed(program string) bool {
	_, onPath := exec.LookPath(program)
	_, inUsr := exec.LookPath("/usr/bin/" + program)
	return onPath == nil || inUsr == nil
}

func installHelpers() string {
	for _, command := range []string{"apt-get install uidmap", "dnf install shadow-utils", "zypper install shadow", "pacman -S shadow", "apk add shadow-subids"} {
		if installed(strings.Fields(command)[0]) {
			return "sudo " + command
		}
	}
	return "# install newuidmap and newgidmap, set-uid root, from the shadow project"
}
