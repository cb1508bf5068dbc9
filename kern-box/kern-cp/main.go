// Command kern-cp copies files into and out of a box.
package main

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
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
	Usage: "[flags] BOX:SRC DEST | SRC BOX:DEST",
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
	archive := flags.BoolP("archive", "a", false, "keep the owners and set-id bits of a tar stream that you copy in")
	if err := command.Parse(flags, args); err != nil {
		return err
	}
	sourceBox, source := parsePlace(flags.Arg(0))
	destBox, dest := parsePlace(flags.Arg(1))
	if flags.NArg() != 2 || (sourceBox == "") == (destBox == "") || source.path == "" || dest.path == "" {
		return command.UsageError("give a source and a destination, one of them as BOX:PATH")
	}
	if *archive && (sourceBox != "" || !source.isStream()) {
		return command.UsageError("--archive is for a tar stream that goes into a box, as in 'kern cp -a - BOX:DEST'")
	}
	box, err := verb.Find(sourceBox + destBox)
	if err != nil {
		return err
	}
	return boxfiles.With(&box.Spec, func() (int, error) { return boxfiles.Open(box) }, func(root int) error {
		unpacker := tarcopy.Unpacker{Faithful: *archive}
		if sourceBox != "" {
			source.root = root
			return transfer(source, dest, *follow, &unpacker)
		}
		if dest.root = root; box.Spec.IDs.Contains(idmap.Owner{}) {
			unpacker.Owner = &idmap.Owner{}
		}
		if !box.Status.HasWorkload() {
			unpacker.Volatile = boxfiles.InMemory(&box.Spec, root)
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
		if err = unpacker.Unpack(dir, os.Stdin); errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, tar.ErrHeader) {
			err = fmt.Errorf("%w; stdin must be a whole tar stream, not compressed", err)
		}
		return dest.failed(err)
	}
	var flags uint64 = unix.O_NOFOLLOW
	if follow {
		flags = 0
	}
	file, err := source.open(source.path, flags)
	if err != nil {
		return err
	}
	if !tarcopy.Packable(file) {
		return fmt.Errorf("%s is a device, a pipe, a socket or a file of the kernel's; pass its content through 'kern exec -i BOX cat'", source.path)
	}
	name := path.Base(source.path)
	if name == "/" || name == ".." {
		name = "."
	}
	pack := func(stream tarcopy.Writer) error {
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
	return dest.failed(unpacker.Copy(dir, pack))
}
