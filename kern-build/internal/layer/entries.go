package layer

import (
	"archive/tar"
	"cmp"
	"path"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kern/lib/layerfs"
	"kern/lib/tarcopy"
)

// list writes the entries of the layer that a tidy upper folder stands for.
func list(folder string, out tarcopy.Writer) (err error) {
	packer := tarcopy.Packer{Writer: translator{out}, Xattrs: belongsInLayer}
	packer.Skipped = func(whiteout, _ string) { // since it has no socket and no other device
		err = cmp.Or(err, out.WriteHeader(&tar.Header{Name: path.Join(path.Dir(whiteout), ".wh."+path.Base(whiteout))}))
	}
	packErr := packer.Pack(unix.AT_FDCWD, folder, ".")
	return cmp.Or(packErr, err)
}

// What a box sets under overlayfs's own prefix is stored under a longer one.
const overlayXattrs, escapedXattrs = "user.overlay.", "user.overlay.overlay."

func belongsInLayer(xattr string) bool {
	if strings.HasPrefix(xattr, overlayXattrs) {
		return xattr == layerfs.OpaqueXattr || strings.HasPrefix(xattr, escapedXattrs)
	}
	return xattr != "security.selinux" && xattr != "system.nfs4_acl"
}

// A translator takes overlayfs's marks out of each entry, and what would keep it from a plain tar header.
type translator struct{ tarcopy.Writer }

func (t translator) WriteHeader(header *tar.Header) error {
	name := header.Name[len("./"):]
	if name == "" {
		return nil
	} else if header.Name = name; header.Typeflag == tar.TypeLink {
		header.Linkname = header.Linkname[len("./"):]
	}
	header.Format, header.ModTime = tar.FormatUnknown, header.ModTime.Truncate(time.Second)
	opaque, xattrs := false, header.PAXRecords
	header.PAXRecords = make(map[string]string, len(xattrs))
	for key, value := range xattrs {
		if rest, escaped := strings.CutPrefix(key, tarcopy.XattrRecord+escapedXattrs); escaped {
			key = tarcopy.XattrRecord + overlayXattrs + rest
		} else if key == tarcopy.XattrRecord+layerfs.OpaqueXattr {
			opaque = value == "y" && header.Typeflag == tar.TypeDir
			continue
		}
		if value != "" { // which to tar means that there is none
			header.PAXRecords[key] = value
		}
	}
	if err := t.Writer.WriteHeader(header); err != nil || !opaque {
		return err
	}
	return t.Writer.WriteHeader(&tar.Header{Name: name + ".wh..wh..opq"})
}
