package archive

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"kern/kern-pull/internal/oci"
	"kern/lib/imageconfig"
	"kern/lib/imagename"
	"kern/lib/imagestore"
	kt "kern/lib/kerntest"
)

// Whatever an archive's documents say, an image that is accepted has the digests of those documents, and no other that could be a path.
func FuzzDocuments(f *testing.F) {
	config := `{"os":"linux","config":{"Cmd":["a"]},"rootfs":{"type":"layers","diff_ids":["` + imageconfig.Digest(nil) + `"]}}`
	manifest := `{"schemaVersion":2,"config":{"mediaType":"application/vnd.oci.image.config.v1+json",@},"layers":[{"mediaType":"a.tar","digest":"` + imageconfig.Digest(nil) + `"}]}`
	f.Add(`{"manifests":[{@}]}`, `[]`, manifest, config)
	f.Add(`{}`, `[{"Config":"config","RepoTags":["a:1"],"Layers":["loop","../layer"]}]`, "", config)
	f.Add(`{}`, `[{"Config":"config","Layers":["layer"]}]`, "", config)
	temp := f.TempDir()
	f.Fuzz(func(t *testing.T, index, listing, manifest, config string) {
		files := kt.Layer{kt.Regular("config", config, 0o644), kt.Regular("layer", "", 0o644), kt.Symlink("loop", "loop"), kt.Regular("manifest.json", listing, 0o644)}
		// An @ stands for the next document down, whose digest no fuzzer would find.
		refer := func(document, to string) string {
			digest := imageconfig.Digest([]byte(to))
			files = append(files, kt.Regular(blobName(digest), to, 0o644))
			return strings.Replace(document, "@", fmt.Sprintf(`"digest":%q,"size":%d`, digest, len(to)), 1)
		}
		index = refer(index, refer(manifest, config))
		if err := os.WriteFile(temp+"/archive", append(files, kt.Regular("index.json", index, 0o644)).Tar(t), 0o600); err != nil {
			t.Fatal(err)
		}
		file, _ := os.Open(temp + "/archive")
		defer file.Close()
		a, err := Open(file, temp)
		if err != nil {
			t.Fatal(err)
		}
		entries, _ := a.Entries(t.Context())
		for _, entry := range entries {
			image, err := oci.Resolve(t.Context(), a, entry.Manifest, oci.Platform{})
			if err != nil {
				continue
			}
			sound := image.Record.ID == imageconfig.Digest(image.Config) && image.Record.Manifest == imageconfig.Digest(image.Manifest)
			for _, layer := range image.Record.Layers {
				sound = sound && imagename.IsDigest(layer.Blob) && imagename.IsDigest(layer.DiffID) && len(layer.Folder) == imagestore.FolderNameLength
			}
			if !sound {
				t.Fatalf("it takes %+v", image.Record)
			}
		}
	})
}
