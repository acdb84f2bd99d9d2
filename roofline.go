package octane

import (
	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/roofline"
)

// Roofline holds a device's limits. Its method Floor gives the least time that a Layer could take.
type Roofline = roofline.Roofline

// Roofline estimates the device's limits. Threads is as in Options.
func (d Device) Roofline(threads int) Roofline {
	if gpu, ok := d.backend.(backend.GPU); ok {
		return roofline.OfGPU(gpu.Driver().Properties())
	}
	return roofline.OfCPU(threads)
}
