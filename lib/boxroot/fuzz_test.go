package boxroot

import (
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A name is never taken for root, or for anyone, unless the file says so.
func FuzzLookupUser(f *testing.F) {
	for _, who := range []string{"", "app", "app:staff", "1000:50", "7", ":staff", "-1", "4294967295", "absent", "broken"} {
		f.Add(who, "root:x:0:0::/root:\r\napp:x:1000:1000::/home/app:\nbroken:x::\n", "staff:x:50:other,app\n")
	}
	f.Fuzz(func(t *testing.T, who, passwd, group string) {
		account, err := LookupUser(who, func(path string) ([]byte, error) {
			return []byte(map[string]string{"/etc/passwd": passwd, "/etc/group": group}[path]), nil
		})
		if err != nil {
			return
		}
		is := func(text string) bool {
			number, err := strconv.ParseUint(strings.TrimSpace(text), 10, 31)
			return err == nil && uint32(number) == account.UID
		}
		user, _, _ := strings.Cut(who, ":")
		listed := slices.ContainsFunc(strings.Split(passwd, "\n"), func(row string) bool {
			fields := strings.Split(row, ":")
			return len(fields) > 2 && strings.TrimSpace(fields[0]) == user && is(fields[2])
		})
		if !listed && !is("0"+user) || !slices.Contains(account.Groups, account.GID) || account.GID >= 1<<31 || account.Home == "" {
			t.Fatalf("%q is %+v", who, account)
		}
	})
}
