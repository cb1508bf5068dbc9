// Command kern-cp copies files into and out of a box.
package main

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"kern/kern-box/internal/boxfiles"
	"kern/kern-box/internal/verb"
	"kern/lib/cli"
	"kern/lib/idmap"
	"kern/lib/tarcopy"
)

var command = cli.Command{
	Verb:  "cp",
	Usage: "[-L] BOX:SRC DEST | SRC BOX:DEST",
	About: `Copy a file or a folder into or out of a box, running or stopped, as cp -r would.
SRC/. is a folder's content, and - is a tar stream. What you copy in belongs to the
box's root, and what you copy out to you. A link in the box is resolved in the box.`,
	Examples: []string{
		"kern cp ./nginx.conf web:/etc/nginx/",
		"kern cp db:/var/log ./logs",
		"kern cp db:/data - | gzip >data.tar.gz",
	},
}

func main() { cli.Main(run) }

func run(args []string) error {
	flags := command.Flags()
	follow := flags.BoolP("follow-link", "L", false, "if SRC is a link, copy what it leads to")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	sourceBox, source := parsePlace(flags.Arg(0))
	destBox, dest := parsePlace(flags.Arg(1))
	if flags.NArg() != 2 || (sourceBox == "") == (destBox == "") || source.path == "" || dest.path == "" {
		return command.UsageError("give a source and a destination, one of them as BOX:PATH")
	}
	box, err := verb.Find(sourceBox + destBox)
	if err != nil {
		return err
	}
	return boxfiles.With(&box.Spec, func() (int, error) { return boxfiles.Open(box) }, func(root int) error {
		var unpacker tarcopy.Unpacker
		if sourceBox != "" {
			source.root = root
		} else if dest.root = root; box.Spec.IDs.Contains(idmap.Owner{}) {
			unpacker.Owner = &idmap.Owner{}
		}
		return transfer(source, dest, *follow, &unpacker)
	})
}

func transfer(source, dest place, follow bool, unpacker *tarcopy.Unpacker) error {
	if source.isStream() {
		dir, err := dest.open(dest.path, unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		return unpacker.Unpack(dir, os.Stdin)
	}
	var flags uint64 = unix.O_NOFOLLOW
	if follow {
		flags = 0
	}
	file, err := source.open(source.path, flags)
	if err != nil {
		return err
	}
	name := path.Base(source.path)
	if name == "/" || name == ".." {
		name = "."
	}
	pack := func(stream *tar.Writer) error {
		packer := tarcopy.Packer{Writer: stream, Skipped: func(name, why string) { cli.Notice("left out %s: %s", name, why) }}
		return packer.PackOpened(file, name)
	}
	if dest.isStream() {
		out := bufio.NewWriterSize(os.Stdout, 64<<10)
		stream := tar.NewWriter(out)
		if err := pack(stream); err != nil {
			return err
		}
		return errors.Join(stream.Close(), out.Flush())
	}
	dir, newName, err := dest.openDestination(kind(file) == unix.S_IFDIR)
	if err != nil {
		return err
	}
	if name = cmp.Or(newName, name); kind(file) == unix.S_IFDIR && isWithin(dir, file) {
		return fmt.Errorf("%s lies in %s, which cannot be copied into itself", dest.path, source.path)
	}
	return unpacker.Copy(dir, pack)
}
