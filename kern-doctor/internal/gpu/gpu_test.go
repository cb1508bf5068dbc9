package gpu

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A tree maps paths to contents. "-> TARGET" makes a link.
type tree map[string]string

func (files tree) pci(address, class, vendor, device, driver string) (dir string) {
	dir = "sys/bus/pci/devices/" + address + "/"
	files[dir+"class"], files[dir+"vendor"], files[dir+"device"] = class+"\n", vendor+"\n", device+"\n"
	files[dir+"subsystem"] = "-> ../../../pci"
	if driver != "" {
		files[dir+"driver"] = "-> ../../drivers/" + driver
	}
	return dir
}

func (files tree) platform(name, driver, compatible, node string) {
	dir := "sys/devices/platform/" + name + "/"
	files[dir+"subsystem"], files[dir+"driver"] = "-> ../../../bus/platform", "-> ../../../bus/platform/drivers/"+driver
	files[dir+"of_node/compatible"] = compatible
	files["sys/class/drm/"+node+"/device"] = "-> ../../../devices/platform/" + name
}

func (files tree) expect(t *testing.T, want ...GPU) []GPU {
	t.Helper()
	root := t.TempDir()
	for name, content := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o755)
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o444)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	got, err := List(root+"/sys", root+"/proc")
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %#v, %v\nwant %#v", got, err, want)
	}
	return got
}

func TestNoGPU(t *testing.T) {
	if encoded, _ := json.Marshal(tree{}.expect(t)); string(encoded) != "[]" {
		t.Errorf("got %s, want []", encoded)
	}
}

func TestMIGGoesByTheMinorAndNeedsAnInstance(t *testing.T) {
	files := tree{
		"proc/driver/nvidia/gpus/0000:17:00.0/information":    "Model: \t\t NVIDIA A100\nDevice Minor: \t 1\n",
		"proc/driver/nvidia/gpus/0000:65:00.0/information":    "Model: \t\t NVIDIA A30\nDevice Minor: \t 0\n",
		"proc/driver/nvidia/capabilities/mig/config":          "",
		"proc/driver/nvidia/capabilities/gpu0/mig/.keep":      "",
		"proc/driver/nvidia/capabilities/gpu1/mig/gi1/access": "",
		"proc/driver/nvidia/capabilities/gpu1/mig/gi2/access": "",
	}
	files.pci("0000:17:00.0", "0x030200", "0x10de", "0x20b0", "nvidia")
	files.pci("0000:17:00.1", "0x040300", "0x10de", "0x1aef", "snd_hda_intel")
	files.pci("0000:65:00.0", "0x030200", "0x10de", "0x20b7", "nvidia")
	got := files.expect(t,
		GPU{"0000:17:00.0", "NVIDIA", "NVIDIA A100", "10de:20b0", "nvidia", 0, TierHardware, "MIG instances: 2"},
		GPU{"0000:65:00.0", "NVIDIA", "NVIDIA A30", "10de:20b7", "nvidia", 0, TierSoft, noPartition})
	if want := "0000:65:00.0 NVIDIA A30 (nvidia): TIER-SOFT, a VRAM cap would be cooperative, not a boundary (" + noPartition + ")"; got[1].String() != want {
		t.Errorf("got %s", got[1])
	}
}

func TestSRIOVNeedsAFunction(t *testing.T) {
	files := tree{"sys/class/drm/renderD128/device": "-> ../../../bus/pci/devices/0000:00:02.0"}
	files[files.pci("0000:00:02.0", "0x030000", "0x8086", "0x46a6", "i915")+"sriov_totalvfs"] = "7\n"
	card := files.pci("0000:03:00.0", "0x120000", "0x1002", "0x74a1", "amdgpu")
	files[card+"virtfn0"], files[card+"mem_info_vram_total"], files[card+"product_name"] = "-> ../0000:03:02.0", "17179869184\n", "Instinct\n"
	files[files.pci("0000:03:02.0", "0x038000", "0x1002", "0x74b5", "")+"physfn"] = "-> ../0000:03:00.0"
	files.pci("0000:04:00.0", "0x120000", "0x8086", "0x7d1d", "intel_vpu")
	files.expect(t,
		GPU{"0000:00:02.0", "Intel", "", "8086:46a6", "i915", 0, TierSoft, noPartition + "; SR-IOV could give 7"},
		GPU{"0000:03:00.0", "AMD", "Instinct", "1002:74a1", "amdgpu", 16 << 30, TierHardware, "SR-IOV virtual functions: 1"},
		GPU{"0000:03:02.0", "AMD", "", "1002:74b5", "", 0, TierHardware, "an SR-IOV virtual function of 0000:03:00.0"})
}

func TestBoard(t *testing.T) {
	files := tree{}
	files.platform("fec00000.v3d", "v3d", "brcm,2711-v3d\x00brcm,v3d\x00", "renderD128")
	files.platform("gpu", "vc4-drm", "brcm,bcm2711-vc5\x00", "card1")
	files.platform("vgem", "", "", "renderD129")
	files.expect(t, GPU{"fec00000.v3d", "brcm", "brcm,2711-v3d", "", "v3d", 0, TierSoft, noPartition})
}
