package diagnosis

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"kern/lib/sibling"
)

// namespaceMakers are the executables that create a user namespace. A test of kern doctor finds any that is left out.
var namespaceMakers = []string{
	"kern-box", "kern-build", "kern-builds", "kern-commit", "kern-cp", "kern-diff", "kern-doctor", "kern-gc", "kern-init",
	"kern-load", "kern-net", "kern-pull", "kern-push", "kern-rm", "kern-rmi", "kern-save", "kern-volume",
}

// restrictedByAppArmor is false under kern's own profile, which lifts the
// restriction, and under a container's, which one of kern's could not replace.
func restrictedByAppArmor() bool {
	if os.Geteuid() == 0 || sysctl("kernel.apparmor_restrict_unprivileged_userns") != "1" {
		return false
	}
	label := cmp.Or(read("/proc/self/attr/apparmor/current"), read("/proc/self/attr/current"))
	return !strings.HasPrefix(label, "kern-") && !strings.HasSuffix(label, "(enforce)")
}

// appArmorFix is a script that installs a profile. AppArmor attaches one by the path that has no links.
func appArmorFix() string {
	var profiles strings.Builder
	for _, name := range namespaceMakers {
		path, err := sibling.Find(name)
		if err == nil {
			path, err = filepath.EvalSymlinks(path)
		}
		if err == nil {
			fmt.Fprintf(&profiles, "profile %s \"%s\" flags=(unconfined) { userns, }\n", name, literalPath(path))
		}
	}
	return "sudo tee /etc/apparmor.d/kern >/dev/null <<'END'\nabi <abi/4.0>,\ninclude <tunables/global>\n" +
		profiles.String() + "END\nsudo apparmor_parser -r /etc/apparmor.d/kern"
}

// literalPath keeps AppArmor from taking any of a path for a pattern or a variable.
func literalPath(path string) string {
	var out strings.Builder
	for _, c := range []byte(path) {
		if c < ' ' || c > '~' || strings.IndexByte(`"\*?[]{}^@,`, c) >= 0 {
			fmt.Fprintf(&out, `\%03o`, c)
		} else {
			out.WriteByte(c)
		}
	}
	return out.String()
}
