// Package imagestore owns the format of the images in the state directory.
// kern-box reads it on every start, so it imports nothing heavy.
package imagestore

import (
	"strings"
	"time"

	"kern/lib/imagename"
)

// MaxLayers is the most layers that an image may have.
const MaxLayers = 127

// HostImage is the reserved name of the image made of the host's own programs.
const HostImage = "host"

// An Image is the record of one stored image.
type Image struct {
	ID       string  `json:"id"`       // digest of the configuration blob
	Manifest string  `json:"manifest"` // digest of the manifest blob
	Platform string  `json:"platform"` // such as linux/arm64/v8
	Created  string  `json:"created"`  // RFC 3339, or empty
	Config   Config  `json:"config"`
	Layers   []Layer `json:"layers"` // lowest first
}

// Config is the part of an image's configuration that starting a box needs.
type Config struct {
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Env        []string `json:"env,omitempty"`
	WorkingDir string   `json:"working_dir,omitempty"`
	User       string   `json:"user,omitempty"`

	Volumes     []string          `json:"volumes,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	StopSignal  string            `json:"stop_signal,omitempty"`
	Healthcheck *Healthcheck      `json:"healthcheck,omitempty"`
}

// A Healthcheck is an image's HEALTHCHECK. A zero is the default.
type Healthcheck struct {
	Test          []string      `json:"test,omitempty"` // starts with CMD, CMD-SHELL or NONE
	Interval      time.Duration `json:"interval,omitempty"`
	Timeout       time.Duration `json:"timeout,omitempty"`
	StartPeriod   time.Duration `json:"start_period,omitempty"`
	StartInterval time.Duration `json:"start_interval,omitempty"`
	Retries       int           `json:"retries,omitempty"`
}

// A Layer is one step of an image's file system.
type Layer struct {
	Blob string `json:"blob"` // digest of the blob as it was received
	Size int64  `json:"size"` // of that blob

	// Skeleton marks a layer that kern has made. Its blob is then for lib/skeleton.
	Skeleton bool `json:"skeleton,omitempty"`

	DiffID   string `json:"diff_id"`   // digest of the tar stream in the blob
	DiffSize int64  `json:"diff_size"` // of that stream

	// Folder names the unpacked layer: the first FolderNameLength hex digits of its
	// chain id or, if kern has made it without regard to those below, of its diff id.
	Folder string `json:"folder"`
}

// FolderNameLength lets MaxLayers names fit the one page of options that mount(2) takes.
const FolderNameLength = 26

// A Line is what kern-pull prints for an image, and what kern-box reads from stdin.
type Line struct {
	Image  string `json:"image"`            // full name, or the id where there is no name
	ID     string `json:"id"`               // decides which image runs
	Digest string `json:"digest,omitempty"` // what the registry calls it

	// Manifest is the one with which the name arrived, if it must leave with the
	// same. It need not be the record's: one image can be compressed in many ways.
	Manifest string `json:"-"`
}

// Hex is a digest without its algorithm.
func Hex(digest string) string { return strings.TrimPrefix(digest, imagename.DigestPrefix) }

// ShortID abbreviates a digest for people to read.
func ShortID(digest string) string {
	hex := Hex(digest)
	return hex[:min(len(hex), 12)]
}
