package kube

import (
	"encoding/base64"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"unicode/utf8"

	"github.com/compose-spec/compose-go/v2/types"

	"kern/kern-compose/internal/plan"
	"kern/kern-compose/internal/translate"
	"kern/lib/boxspec"
)

// claimSize is what each claim asks for, since a compose file does not say.
const claimSize = "1Gi"

// mounts returns the container's, and adds their volumes to the pod's.
func (s *service) mounts(volumes map[string]object) (mounts []object) {
	c := &s.config
	mount := func(name, target string, readOnly bool, volume object) object {
		if name == "" {
			name = fmt.Sprint(dnsName(c.Name), "-", len(mounts)+1)
		}
		volume["name"], volumes[name] = name, volume
		mounts = append(mounts, object{"name": name, "mountPath": target, "readOnly": readOnly})
		return mounts[len(mounts)-1]
	}
	inMemory := func(size int64) object {
		if size == 0 {
			return object{"emptyDir": object{"medium": "Memory"}}
		}
		return object{"emptyDir": object{"medium": "Memory", "sizeLimit": fmt.Sprint(size)}}
	}
	for _, v := range c.Volumes {
		switch folder := translate.BoundFolder(s.Volumes[v.Source]); {
		case v.Type == types.VolumeTypeTmpfs && v.Tmpfs != nil:
			mount("", v.Target, v.ReadOnly, inMemory(int64(v.Tmpfs.Size)))
		case v.Type == types.VolumeTypeTmpfs:
			mount("", v.Target, v.ReadOnly, inMemory(0))
		case v.Type == types.VolumeTypeBind:
			mount("", v.Target, v.ReadOnly, s.hostPath(v.Source))
		case folder != "":
			mount("", v.Target, v.ReadOnly, s.hostPath(folder))
		case v.Source == "":
			s.report(plan.Harmless, "volumes", "%s starts empty, and goes with its pod; name the volume to keep it", v.Target)
			mount("", v.Target, v.ReadOnly, object{"emptyDir": everything})
		default:
			mount(dnsName(v.Source)+"-data", v.Target, v.ReadOnly, s.claim(v.Source))
		}
	}
	for _, text := range c.Tmpfs {
		tmpfs, _ := boxspec.ParseTmpfs(text) // which has been checked
		var size int64
		for _, option := range tmpfs.Options {
			if text, isSize := strings.CutPrefix(option, "size="); isSize {
				size, _ = boxspec.ParseSize(text) // a share of the memory sets no limit
			}
		}
		mount("", tmpfs.Target, tmpfs.ReadOnly, inMemory(size))
	}
	if c.ShmSize != 0 {
		mount("", "/dev/shm", false, inMemory(int64(c.ShmSize)))
	}
	for _, grant := range translate.Grants(s.Project, c) {
		mount("", path.Clean(grant.Target), true, s.file(grant))["subPath"] = fileKey
	}
	return mounts
}

func (s *service) hostPath(source string) object {
	s.report(plan.Harmless, "volumes", "%s is a path of the node; on another machine use a named volume, or for a file configs", source)
	return object{"hostPath": object{"path": source}}
}

func (s *service) claim(key string) object {
	volume := s.Volumes[key]
	name := dnsName(volume.Name)
	if !volume.External {
		s.add("volume "+key, "v1", "PersistentVolumeClaim", name, object{"spec": object{
			"accessModes": []string{"ReadWriteOnce"}, "resources": object{"requests": object{"storage": claimSize}},
		}})
	}
	return object{"persistentVolumeClaim": object{"claimName": name}}
}

// fileKey is the one key of each Secret and ConfigMap.
const fileKey = "content"

func (s *service) file(grant translate.Grant) object {
	key, name, content := grant.Kind+"s", dnsName(s.Name+"-"+grant.Source), []byte(grant.Object.Content)
	if translate.LacksVariable(s.Project, grant.Object) {
		s.report(plan.Fatal, key, "%s comes from the variable %s, which is not set", grant.Source, grant.Object.Environment)
	} else if grant.Object.File != "" {
		var err error
		if content, err = readSmall(grant.Object.File); err != nil {
			s.report(plan.Fatal, key, "%v", err)
		}
	}
	if grant.UID+grant.GID != "" {
		s.report(plan.Harmless, key, "%s belongs to root in the cluster", grant.Target)
	}
	source := object{"defaultMode": new(0o444)}
	if grant.Mode != nil {
		source["defaultMode"] = new(int(*grant.Mode))
	}
	encoded := map[string]string{fileKey: base64.StdEncoding.EncodeToString(content)}
	if grant.Kind == "secret" {
		s.add("secret "+grant.Source, "v1", "Secret", name, object{"data": encoded})
		source["secretName"] = name
		return object{"secret": source}
	}
	body := object{"binaryData": encoded}
	if utf8.Valid(content) {
		body = object{"data": map[string]string{fileKey: string(content)}}
	}
	s.add("config "+grant.Source, "v1", "ConfigMap", name, body)
	source["name"] = name
	return object{"configMap": source}
}

func readSmall(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, boxspec.MaxSecretSize+1))
	if len(content) > boxspec.MaxSecretSize {
		err = fmt.Errorf("%s is over a cluster's limit of 1 MiB; put it in the image", path)
	}
	return content, err
}
