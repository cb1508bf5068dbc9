package boxroot

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"kern/lib/boxspec"
	"kern/lib/idmap"
)

// MaxAccountFileSize bounds what a box can make kern read as /etc/passwd or /etc/group.
const MaxAccountFileSize = 16 << 20

// An Account is a user of a box.
type Account struct {
	boxspec.User
	Home string
}

// Within is the account's user, less the supplementary groups that ids lacks.
func (a Account) Within(ids idmap.Map) boxspec.User {
	a.Groups = slices.DeleteFunc(slices.Clone(a.Groups), func(gid uint32) bool { return !ids.GIDs.Contains(gid) })
	return a.User
}

// LookupUser resolves USER[:GROUP], by name or number, in the root's own account files.
func (r *Root) LookupUser(who string) (Account, error) {
	return LookupUser(who, func(path string) ([]byte, error) { return r.Files.ReadFile(path, MaxAccountFileSize) })
}

// LookupUser resolves USER[:GROUP] as Docker does: a number needs no entry, and
// naming a group leaves out the user's supplementary ones.
func LookupUser(who string, readFile func(path string) ([]byte, error)) (Account, error) {
	userName, groupName, _ := strings.Cut(who, ":")
	passwd, err := readTable(readFile, "/etc/passwd")
	if err != nil {
		return Account{}, err
	}
	groups, err := readTable(readFile, "/etc/group")
	if err != nil {
		return Account{}, err
	}

	uid, row, ok := passwd.find(cmp.Or(userName, "0"))
	if !ok {
		return Account{}, fmt.Errorf("user %q is not in the box's /etc/passwd; give a number, or a name that is there", userName)
	}
	account := Account{User: boxspec.User{Owner: idmap.Owner{UID: uid}}, Home: cmp.Or(field(row, 5), "/")}
	account.GID, _ = parseID(field(row, 3))
	if groupName != "" {
		if account.GID, _, ok = groups.find(groupName); !ok {
			return Account{}, fmt.Errorf("group %q is not in the box's /etc/group; give a number, or a name that is there", groupName)
		}
	}
	// With the primary group among the others, a set-gid program cannot shed it.
	account.Groups = []uint32{account.GID}
	if groupName == "" && row != "" {
		account.Groups = append(account.Groups, groups.withMember(field(row, 0))...)
		slices.Sort(account.Groups)
		account.Groups = slices.Compact(account.Groups)
	}
	return account, nil
}

// A table is the text of /etc/passwd or /etc/group. In both, a row starts with NAME:PASSWORD:ID.
type table string

func readTable(readFile func(string) ([]byte, error), path string) (table, error) {
	content, err := readFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("looking up the box's user: %w", err)
	}
	return table(content), nil
}

func (t table) find(nameOrID string) (id uint32, row string, ok bool) {
	wanted, numeric := parseID(nameOrID)
	for row := range strings.Lines(string(t)) {
		id, valid := parseID(field(row, 2))
		if valid && (numeric && id == wanted || !numeric && field(row, 0) == nameOrID) {
			return id, row, true
		}
	}
	return wanted, "", numeric
}

func (t table) withMember(name string) []uint32 {
	var ids []uint32
	for row := range strings.Lines(string(t)) {
		if id, valid := parseID(field(row, 2)); valid && slices.Contains(strings.Split(field(row, 3), ","), name) {
			ids = append(ids, id)
		}
	}
	return ids
}

func field(row string, n int) string {
	for range n {
		_, row, _ = strings.Cut(row, ":")
	}
	row, _, _ = strings.Cut(row, ":")
	return strings.TrimSpace(row)
}

// parseID takes Docker's range, which leaves out the -1 that means "unchanged" to the kernel.
func parseID(text string) (uint32, bool) {
	if text == "" {
		return 0, false
	}
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, false
	}
	return uint32(id), true
}
