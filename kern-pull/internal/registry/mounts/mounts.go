// Package mounts tells containers/image where a blob may be found. It is apart from
// package registry because what it imports adds a megabyte that only kern-push needs.
package mounts

import (
	"reflect"

	"github.com/containers/image/v5/docker"
	"github.com/containers/image/v5/pkg/blobinfocache/memory"
	"github.com/containers/image/v5/types"
	"github.com/opencontainers/go-digest"
)

// From lists the repositories of a registry, by their full names, from which a blob may be mounted.
func From(blob digest.Digest, host string, repositories []string) types.BlobInfoCache {
	places := memory.New()
	for _, repository := range repositories {
		places.RecordKnownLocation(docker.Transport, types.BICTransportScope{Opaque: host}, blob, types.BICLocationReference{Opaque: repository})
	}
	// It passes over a blob whose compression it has not been told, though any will
	// do for a mount. The type in which it is told is internal to it.
	record := reflect.ValueOf(places).MethodByName("RecordDigestCompressorData")
	compression := reflect.New(record.Type().In(1)).Elem()
	compression.FieldByName("BaseVariantCompressor").SetString("gzip")
	compression.FieldByName("SpecificVariantCompressor").SetString("unknown")
	record.Call([]reflect.Value{reflect.ValueOf(blob), compression})
	return places
}
