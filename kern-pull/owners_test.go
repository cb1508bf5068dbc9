package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	kt "kern/lib/kerntest"
)

// netRaw is security.capability for cap_net_raw=ep.
const netRaw = "\x01\x00\x00\x02\x00\x20\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00"

// aclFor7 is an access ACL that lets user 7 read.
const aclFor7 = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x07\x00\x00\x00" +
	"\x04\x00\x04\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x04\x00\xff\xff\xff\xff"

var owned = kt.Layer{
	kt.Regular("k", "secret", 0o640).Owned(0, 7),
	kt.Regular("setid", "", 0o6755).Owned(7, 8),
	kt.Regular("su", "", 0o4755),
	kt.Regular("far", "", 0o6755).Owned(1_000_000, 8),
	kt.Regular("ping", "", 0o755).Xattr("security.capability", netRaw),
	kt.Regular("acl", "", 0o644).Xattr("system.posix_acl_access", aclFor7),
}

func TestOwners(t *testing.T) {
	t.Parallel()
	for account, want := range map[kt.Account]struct {
		notice string
		files  []string
	}{
		kt.Root:    {"", []string{"k 0:7 640", "setid 7:8 6755", "su 0:0 4755", "far 1000000:8 6755", "acl +"}},
		kt.User:    {"widen the range", []string{"k 0:7 640", "setid 7:8 6755", "su 0:0 4755", "far 0:8 2755", "acl +"}},
		kt.NoRange: {"add a range of 65536", []string{"k 0:0 640", "setid 0:0 755", "su 0:0 4755", "far 0:0 755", "acl  "}},
	} {
		u := as(t, account)
		loaded := u.Load("img", nil, owned, kt.Layer{file("more").Owned(2_000_000, 0)}).Says(want.notice)
		kt.Equal(t, "notices", strings.Count(loaded.Stderr, "\n"), min(1, len(want.notice)))
		u.inside("img", `stat -c '%n %u:%g %a' k setid su far; echo "acl $(ls -l acl | cut -c11)"`).Prints(want.files...)
		packed := kt.ReadTree(t, u.inside("img", "tar --create --xattrs --xattrs-include=security.capability ping").Exits(0).Stdout)
		kt.Equal(t, "capability", packed["/ping"].PAXRecords["SCHILY.xattr.security.capability"], netRaw)
		kt.Equal(t, "stored blob", string(readFile(t, u.store().BlobPath(u.image("img").Layers[0].Blob))), string(owned.Tar(t)))
		u.do("rmi", "img").Exits(0)
		u.hasNothingStored()
	}
}

func hostOwner(t *testing.T, name string) string {
	t.Helper()
	info, err := os.Lstat(name)
	kt.Must(t, err)
	stat := info.Sys().(*syscall.Stat_t)
	return fmt.Sprint(stat.Uid, ":", stat.Gid)
}

func TestUnpackAs(t *testing.T) {
	t.Parallel()
	for _, account := range []kt.Account{kt.User, kt.Root} {
		u := as(t, account)
		u.Load("img", nil, owned, kt.Layer{kt.Hardlink("again", "setid")})
		usual := u.glob("layers/*")[0]
		held, err := u.store().Use("img")
		kt.Must(t, err)
		u.do("pull", "--unpack-as", "7:8", held.ID).Prints()
		release(held)

		other := slices.DeleteFunc(u.glob("layers/*"), func(dir string) bool { return dir == usual })[0]
		key := strings.TrimPrefix(other, u.State("layers")+"/")
		kt.Equal(t, "unpacked", u.store().Unpacked(held.Image, key), true)
		kt.Equal(t, "unpacked under an unknown key", u.store().Unpacked(held.Image, "flat"), false)
		caller := fmt.Sprint(u.UID, ":", u.GID)
		kt.Equal(t, "owner of 7:8's file", hostOwner(t, other+"/"+held.Layers[1].Folder+"/again"), caller)
		kt.Equal(t, "root's file is the caller's", hostOwner(t, other+"/"+held.Layers[0].Folder+"/su") == caller, false)
		kt.Equal(t, "owner of the mark", hostOwner(t, other+"/"+strings.TrimPrefix(held.ID, "sha256:")), caller)

		u.do("rmi", "img").Exits(0)
		u.hasNothingStored()
		u.do("pull", "--unpack-as", "7:8", held.ID).Refuses("no such image")
	}

	u := as(t, kt.NoRange)
	u.Load("img", nil, owned)
	kt.Must(t, os.RemoveAll(u.State("layers/flat")))
	u.do("pull", "--unpack-as", "7:8", "img").Exits(0).Says("flattened")
	u.inside("img", "stat -c '%u:%g %a' setid").Prints("0:0 755")
}

func TestDest(t *testing.T) {
	t.Parallel()
	name := kt.StartRegistry(t).Push(kt.Image{Name: "app", Layers: []kt.Layer{
		append(kt.Layer{kt.Dir("locked", 0o500).Owned(7, 7), kt.Regular("locked/s", "1", 0), dir("gone"), file("gone/x"), kt.Symlink("l", "/etc")}, owned[:3]...),
		{whiteout("gone"), file("locked/new").Xattr("user.k", "v"), kt.Hardlink("again", "k"), owned[4]},
	}})
	want := kt.ReadTree(t, string(kt.Layer{
		kt.Dir("locked", 0o700), kt.Regular("locked/s", "1", 0), file("locked/new").Xattr("user.k", "v"), kt.Symlink("l", "/etc"),
		kt.Regular("k", "secret", 0o640), kt.Regular("again", "secret", 0o640),
		kt.Regular("setid", "", 0o755), kt.Regular("su", "", 0o755), kt.Regular("ping", "", 0o755),
	}.Tar(t)))
	for _, account := range []kt.Account{kt.User, kt.NoRange, kt.Root} {
		u := as(t, account)
		for name, entry := range want {
			want[name] = entry.Owned(u.UID, u.GID)
		}
		u.pull("--dest", "new/rootfs", name)
		got := treeAt(t, u.Path("new/rootfs"))
		kt.Equal(t, "root", got["/"].Describe(), dir("/").Owned(u.UID, u.GID).Describe())
		delete(got, "/")
		kt.Equal(t, "differences", got.Differences(want), "")
		if _, err := syscall.Getxattr(u.Path("new/rootfs/ping"), "security.capability", nil); err != syscall.ENODATA {
			t.Errorf("reading the capability of a copied file: %v", err)
		}
		u.Shell(`test new/rootfs/k -ef new/rootfs/again; rm -rf new; mkdir here; cd here; kern-pull --dest . "$1" >/dev/null; cat k`, name).Prints("secret")

		u.WriteFile("full/k", "mine", 0o644)
		u.do("pull", "--dest", "full", name).Refuses("not empty")
		u.do("pull", "--dest", "full/k", name).Refuses("not a directory")
		u.Shell("ls full; cat full/k").Prints("k", "mine")
	}
}
