package workspace

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"kern/lib/boxspec"
	"kern/lib/state"
)

// credentials are the usual places of keys and tokens, relative to a home folder.
var credentials = []string{
	".ssh", ".gnupg", ".aws", ".azure", ".kube", ".docker", ".password-store", ".netrc", ".git-credentials", ".pgpass", ".pypirc",
	".vault-token", ".cargo/credentials.toml", ".config/gcloud", ".config/gh", ".config/containers/auth.json", ".local/share/keyrings",
}

var (
	systemFolders = []string{"/etc", "/proc", "/sys", "/dev", "/boot", "/bin", "/sbin", "/lib", "/usr/bin", "/usr/sbin", "/usr/lib", "/run/user"}
	privateKeys   = []string{"id_rsa", "id_ecdsa", "id_ed25519"}
)

// admit creates the folder if it is missing, and returns its real path, unless boxes must not have it.
func admit(given, temporary string) (string, error) {
	home, _ := os.UserHomeDir()
	path := given
	// A client's JSON has no shell to expand this.
	if rest, ok := strings.CutPrefix(given, "~"); ok && home != "" && (rest == "" || rest[0] == '/') {
		path = home + rest
	}
	path, err := resolve(path)
	if err != nil {
		return "", fmt.Errorf("the workspace %s: %w", given, err)
	}
	if why := objection(path, home, temporary); why != "" {
		return "", fmt.Errorf("the workspace %s is refused, since %s; choose a folder of its own, such as ~/kern-workspace", given, why)
	}
	if err := os.MkdirAll(path, 0o755); err != nil {
		return "", fmt.Errorf("the workspace: %w", err)
	}
	return path, nil
}

func objection(path, home, temporary string) string {
	holds := func(other string) bool {
		real, err := resolve(other)
		return other != "" && err == nil && boxspec.Within(real, path)
	}
	overlaps := func(other string) bool {
		real, err := resolve(other)
		return other != "" && err == nil && (boxspec.Within(real, path) || boxspec.Within(path, real))
	}
	stateDir, _ := state.Location()
	switch {
	case path == "/":
		return "it is the whole file system"
	case holds(home):
		return "boxes would have all of your home folder"
	case overlaps(stateDir):
		return "boxes could reach kern's state in " + stateDir
	case holds(temporary), boxspec.Within(path, temporary) && strings.HasPrefix(path[len(temporary):], "/kern-mcp-"+fmt.Sprint(os.Getuid(), "-")):
		return "boxes would see the workspaces of other servers, in " + temporary
	}
	for _, folder := range systemFolders {
		if overlaps(folder) && !boxspec.Within(path, "/dev/shm") {
			return "boxes could reach the system's " + folder
		}
	}
	for _, name := range append(privateKeys, credentials...) {
		ofHome := filepath.Join(home, name)
		if exists(filepath.Join(path, name)) {
			return "it holds credentials, in " + name
		} else if strings.Contains(path+"/", "/"+name+"/") || home != "" && exists(ofHome) && overlaps(ofHome) {
			return "boxes could reach the credentials in " + name
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// resolve returns the absolute, link-free form of a path whose end may not exist yet.
func resolve(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	real, err := filepath.EvalSymlinks(path)
	if errors.Is(err, fs.ErrNotExist) && !exists(path) {
		real, err = resolve(filepath.Dir(path))
		return filepath.Join(real, filepath.Base(path)), err
	}
	return real, err
}

// Holds reports whether the way to a host path leads through the workspace, where a box could redirect it.
func (w *Workspace) Holds(path string) bool { return LeadsThrough(path, w.Path) }

// LeadsThrough reports whether the way to a host path leads through a folder, whose own path has no link.
func LeadsThrough(path, folder string) bool {
	path, _ = filepath.Abs(path)
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if real, err := resolve(path); err == nil && boxspec.Within(real, folder) {
			return true
		}
	}
	return false
}
