// Package gpu lists the host's GPUs from sysfs and procfs. It opens no device.
package gpu

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A Tier says what a cap on a GPU's memory would be worth.
type Tier string

const (
	TierHardware Tier = "TIER-HW"   // the device keeps partitions apart
	TierSoft     Tier = "TIER-SOFT" // cooperative, not a boundary
)

// A GPU is one card, virtual function or part of a board's chip.
type GPU struct {
	Address  string `json:"address"` // on the PCI bus, or the platform device's name
	Vendor   string `json:"vendor,omitempty"`
	Name     string `json:"name,omitempty"`
	PCIID    string `json:"pci_id,omitempty"`
	Driver   string `json:"driver,omitempty"`
	VRAM     int64  `json:"vram,omitempty"` // bytes; only amdgpu tells
	Tier     Tier   `json:"tier"`
	Evidence string `json:"evidence"`
}

const noPartition = "no MIG instance or SR-IOV virtual function"

var pciVendors = map[string]string{
	"1002": "AMD", "102b": "Matrox", "10de": "NVIDIA", "1234": "QEMU", "1414": "Microsoft",
	"15ad": "VMware", "1a03": "ASPEED", "1af4": "virtio", "8086": "Intel",
}

// String describes the GPU in one line.
func (g GPU) String() string {
	name := cmp.Or(g.Name, g.PCIID, "GPU")
	if !strings.HasPrefix(name, g.Vendor) {
		name = g.Vendor + " " + name
	}
	details := cmp.Or(g.Driver, "no driver")
	if g.VRAM > 0 {
		details += fmt.Sprintf(", %d MiB", g.VRAM>>20)
	}
	worth := "would be cooperative, not a boundary"
	if g.Tier == TierHardware {
		worth = "would be held by the device, for each partition"
	}
	return fmt.Sprintf("%s %s (%s): %s, a VRAM cap %s (%s)", g.Address, name, details, g.Tier, worth, g.Evidence)
}

// List returns the GPUs under the roots, which are usually /sys and /proc. It is never nil without an error.
func List(sysRoot, procRoot string) ([]GPU, error) {
	pci, pciErr := children(filepath.Join(sysRoot, "bus/pci/devices"), "")
	// A board's display controller has a card node too, but only its GPU renders.
	renderers, drmErr := children(filepath.Join(sysRoot, "class/drm"), "renderD")
	if err := cmp.Or(pciErr, drmErr); err != nil {
		return nil, fmt.Errorf("listing GPUs: %w", err)
	}
	gpus := []GPU{}
	for _, dir := range pci {
		// 03 is a display controller. AMD's compute cards are 12, a processing accelerator.
		class := read(dir, "class")
		if strings.HasPrefix(class, "0x03") || strings.HasPrefix(class, "0x12") && linkName(dir, "driver") == "amdgpu" {
			gpus = append(gpus, onPCI(dir, procRoot))
		}
	}
	for _, node := range renderers {
		dir := filepath.Join(node, "device")
		// vgem renders in software.
		if name := linkName(node, "device"); linkName(dir, "subsystem") == "platform" && name != "vgem" {
			compatible, _, _ := strings.Cut(read(dir, "of_node/compatible"), "\x00")
			vendor, _, _ := strings.Cut(compatible, ",")
			gpus = append(gpus, GPU{Address: name, Vendor: vendor, Name: compatible, Driver: linkName(dir, "driver"), Tier: TierSoft, Evidence: noPartition})
		}
	}
	return gpus, nil
}

func onPCI(dir, procRoot string) GPU {
	vendor, model := strings.TrimPrefix(read(dir, "vendor"), "0x"), strings.TrimPrefix(read(dir, "device"), "0x")
	g := GPU{Address: filepath.Base(dir), Vendor: pciVendors[vendor], PCIID: vendor + ":" + model, Driver: linkName(dir, "driver"), Tier: TierHardware}
	nvidia := filepath.Join(procRoot, "driver/nvidia")
	information := read(nvidia, "gpus/"+g.Address+"/information")
	g.Name = cmp.Or(field(information, "Model"), read(dir, "product_name"))
	g.VRAM, _ = strconv.ParseInt(read(dir, "mem_info_vram_total"), 10, 64)

	// NVIDIA numbers these folders by the device's minor. A mig folder alone is no partition.
	mig := filepath.Join(nvidia, "capabilities", "gpu"+field(information, "Device Minor"), "mig")
	instances, _ := children(mig, "gi")
	functions, _ := children(dir, "virtfn")
	switch parent, possible := linkName(dir, "physfn"), read(dir, "sriov_totalvfs"); {
	case len(instances) > 0:
		g.Evidence = fmt.Sprintf("MIG instances: %d", len(instances))
	case parent != "":
		g.Evidence = "an SR-IOV virtual function of " + parent
	case len(functions) > 0:
		g.Evidence = fmt.Sprintf("SR-IOV virtual functions: %d", len(functions))
	case possible != "" && possible != "0":
		g.Tier, g.Evidence = TierSoft, noPartition+"; SR-IOV could give "+possible
	default:
		g.Tier, g.Evidence = TierSoft, noPartition
	}
	return g
}

// children lists the paths in a folder whose names have a prefix. A missing folder has none.
func children(dir, prefix string) (paths []string, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			paths = append(paths, filepath.Join(dir, entry.Name()))
		}
	}
	return paths, err
}

// read gives "" for an attribute that the driver does not have.
func read(dir, name string) string {
	content, _ := os.ReadFile(filepath.Join(dir, name))
	return strings.TrimSpace(string(content))
}

func linkName(dir, name string) string {
	target, err := os.Readlink(filepath.Join(dir, name))
	if err != nil {
		return ""
	}
	return filepath.Base(target)
}

// field finds a value in lines of "Name: value".
func field(text, name string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+":"); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
