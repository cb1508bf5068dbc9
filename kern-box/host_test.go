package main

import (
	"testing"

	"kern/lib/kerntest"
)

const runTrue = "kern box --image host -- true"

func TestInsideAContainerThatMasksProc(t *testing.T) {
	l := user(t)
	l.Shell("unshare -Urm sh -c '" + runTrue + "'").Exits(0)
	l.Shell("unshare -Urm sh -c 'mount --bind /dev/null /proc/version; "+runTrue+"'").Refuses("cannot mount /proc", "systempaths=unconfined")
	l.awaitNoScratch()
}

func TestHoweverTheHostTreatsAccessTimes(t *testing.T) {
	l := user(t)
	for _, option := range []string{"noatime", "strictatime", "nodiratime"} {
		l.withHostFiles("for m in /proc /sys /dev; do mount -o remount,bind,"+option+" $m; done",
			runTrue+"; kern box --image busybox --net host -- true; kern doctor | grep -c 'mounted a new /'").Prints("2")
	}
}

// Covering the sysctl's folder also makes a step fail with EPERM, as the restriction does.
func TestUnderUbuntusAppArmorRestriction(t *testing.T) {
	l := user(t)
	l.withHostFiles("mount -t tmpfs mock /proc/sys/kernel; echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns", runTrue).
		Refuses("kernel.apparmor_restrict_unprivileged_userns", `profile kern-box "`+kerntest.Bin+`/kern-box" flags=(unconfined) { userns, }`,
			`profile kern-init "`+kerntest.Bin+`/kern-init"`, "sudo apparmor_parser -r /etc/apparmor.d/kern")
}

func TestWhenNamespacesRunOut(t *testing.T) {
	l := user(t)
	for _, kind := range []string{"user", "pid", "net", "mnt", "ipc"} {
		l.Shell(`unshare -Ur sh -c 'echo 0 >/proc/sys/user/max_`+kind+`_namespaces; `+runTrue+`'`).
			Refuses("user.max_*_namespaces", "user.max_"+kind+"_namespaces=")
	}
}

func TestWhenNoMemfdMayBeExecuted(t *testing.T) {
	l := user(t)
	l.serve("db", "")
	l.Shell("strace -f -o /dev/null -e inject=memfd_create:error=EACCES kern exec db true").Refuses("vm.memfd_noexec")
}

func TestWhenTheIDHelpersCannotWork(t *testing.T) {
	l := user(t)
	l.Shell("setpriv --no-new-privs "+runTrue).Refuses("newuidmap", "set-uid", "no_new_privs")
}

func TestWhenTheStateDirectoryCannotHoldAnOverlay(t *testing.T) {
	l := user(t)
	l.box("--privileged", "-e", "KERN_STATE_DIR=/state", "-v", kerntest.Bin+":/kern:ro", "-v", l.rootfs("root")+":/inner", "--",
		"/kern/kern-box", "--rootfs", "/inner", "--", "true").Refuses("cannot hold a writable layer", "KERN_STATE_DIR")
}

func TestWhenTheDiskIsFull(t *testing.T) {
	l := user(t)
	l.Shell(`mkdir small; export KERN_STATE_DIR=small; unshare -Urm sh -c 'mount -t tmpfs -o nr_inodes=200 x small; ` + runTrue + `
		sleep 0.2; n=0; while touch small/$n 2>/dev/null; do n=$((n + 1)); done; ` + runTrue + `'`).Refuses("no space left")
}
