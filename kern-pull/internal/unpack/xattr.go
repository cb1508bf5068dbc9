package unpack

import (
	"archive/tar"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	capabilityXattr = "security.capability"
	accessACL       = "system.posix_acl_access"
	defaultACL      = "system.posix_acl_default"

	// overlayfs acts on names with the first prefix, and shows names with the second as the first.
	overlayPrefix        = "user.overlay."
	escapedOverlayPrefix = "user.overlay.overlay."
)

// xattrs is the field that umoci reads.
func xattrs(header *tar.Header) *map[string]string {
	//lint:ignore SA1019 umoci does not read PAXRecords
	return &header.Xattrs
}

// storable reports whether a user namespace can set an attribute on this kind of entry.
func storable(name string, kind byte) bool {
	isFile := kind == tar.TypeReg || kind == tar.TypeGNUSparse
	switch name {
	case capabilityXattr:
		return isFile
	case accessACL:
		return kind != tar.TypeSymlink
	case defaultACL:
		return kind == tar.TypeDir
	}
	return strings.HasPrefix(name, "user.") && (isFile || kind == tar.TypeDir)
}

// xattrOnDisk keeps an image's own attributes from steering overlayfs, as umoci does.
func xattrOnDisk(name string) string {
	if rest, ok := strings.CutPrefix(name, overlayPrefix); ok {
		return escapedOverlayPrefix + rest
	}
	return name
}

// readXattrs returns the attributes of a layer's file under the names that the image gave them.
func readXattrs(file string) (map[string]string, error) {
	list, err := readSized(func(into []byte) (int, error) { return unix.Llistxattr(file, into) })
	if err != nil && err != unix.ENOTSUP {
		return nil, err
	}
	attributes := map[string]string{}
	for onDisk := range strings.SplitSeq(list, "\x00") {
		name := onDisk
		if rest, ok := strings.CutPrefix(onDisk, escapedOverlayPrefix); ok {
			name = overlayPrefix + rest
		}
		// The rest are overlayfs's marks and the host's own labels.
		if xattrOnDisk(name) != onDisk || !storable(name, tar.TypeReg) && !storable(name, tar.TypeDir) {
			continue
		}
		attributes[name], err = readSized(func(into []byte) (int, error) { return unix.Lgetxattr(file, onDisk, into) })
		if err != nil {
			return nil, err
		}
	}
	return attributes, nil
}

func readSized(read func(into []byte) (int, error)) (string, error) {
	size, err := read(nil)
	if err != nil || size == 0 {
		return "", err
	}
	value := make([]byte, size)
	_, err = read(value)
	return string(value), err
}
