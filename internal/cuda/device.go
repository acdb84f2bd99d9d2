// Package cuda runs programs on an NVIDIA GPU. It chooses a tactic for each step,
// has the driver compile the kernels, and replays them as one CUDA graph.
package cuda

import (
	"errors"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/ptx"
)

// tier is a family of kernels.
type tier struct {
	name string
	arch ptx.Arch
}

// tiers is in order of preference.
var tiers = []tier{{"wgmma", ptx.Hopper}, {"mma", ptx.Ampere}, {"mma75", ptx.Turing}, {"dp4a", ptx.Pascal}}

func (t tier) runsOn(capability int) bool {
	return capability == int(t.arch) || capability > int(t.arch) && t.arch != ptx.Hopper
}

// Tiers names the families of kernels that a GPU runs, the fastest first.
func Tiers(p driver.Properties) []string {
	var names []string
	for _, t := range tiers {
		if t.runsOn(p.Capability) {
			names = append(names, t.name)
		}
	}
	return names
}

type device struct {
	gpu   driver.Device
	index int
	cache diskCache
}

// Open returns the GPU with the given index. Where there is no driver, its error matches driver.ErrNoDriver.
func Open(index int) (backend.GPU, error) {
	gpu, err := driver.Open(index)
	if err != nil {
		return nil, err
	}
	if p := gpu.Properties(); len(Tiers(p)) == 0 {
		return nil, fmt.Errorf("GPU %d, %s, has compute capability %s; the oldest that Octane supports is %s",
			index, p.Name, capabilityText(p.Capability), capabilityText(int(ptx.Pascal)))
	}
	return New(gpu, index, CacheDir()), nil
}

// New returns a device that runs on gpu. It keeps kernels and timings in cacheDir, unless that is empty.
func New(gpu driver.Device, index int, cacheDir string) backend.GPU {
	p := gpu.Properties()
	return &device{gpu, index, newDiskCache(cacheDir, fmt.Sprint(p.Name, p.Capability, p.Multiprocessors, p.DriverVersion))}
}

func (d *device) Name() string { return fmt.Sprint("cuda:", d.index) }

func (d *device) Description() string {
	p := d.gpu.Properties()
	return fmt.Sprintf("%s (compute capability %s, %d MiB, %s kernels)", p.Name, capabilityText(p.Capability), p.MemoryBytes>>20, Tiers(p)[0])
}

func (d *device) Driver() driver.Device { return d.gpu }

func capabilityText(capability int) string { return fmt.Sprintf("%d.%d", capability/10, capability%10) }

// tier finds the family with the given name, or the best if that is empty.
func (d *device) tier(name string) (tier, error) {
	p := d.gpu.Properties()
	i := slices.IndexFunc(tiers, func(t tier) bool { return t.runsOn(p.Capability) && (name == "" || name == t.name) })
	if i < 0 {
		return tier{}, fmt.Errorf("%s has no %q kernels; it has %q", p.Name, name, Tiers(p))
	}
	return tiers[i], nil
}

func (d *device) alloc(bytes int) (driver.Pointer, error) {
	p, err := d.gpu.Alloc(bytes)
	if errors.Is(err, driver.ErrOutOfMemory) {
		available, _ := d.gpu.MemoryFree()
		return 0, &backend.OutOfMemoryError{Device: d.Name(), Needed: bytes, Available: available}
	}
	return p, err
}
