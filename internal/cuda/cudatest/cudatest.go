// Package cudatest gives tests a GPU: the real one if it can run their kernels, and otherwise the simulator.
//
// OCTANE_TEST_PTXAS may list ptxas programs, separated as in PATH. Every kernel
// is then also assembled by the first of them that knows its architecture.
package cudatest

import (
	"errors"
	"testing"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/sim"
)

// Capabilities holds one compute capability for each family of kernels, newest first.
var Capabilities = []int{90, 80, 75, 61}

// Device returns a GPU that reports the given compute capability, and no more shared memory than such a card has.
func Device(t testing.TB, capability int) driver.Device {
	t.Helper()
	d, err := driver.Open(0)
	if err != nil && !errors.Is(err, driver.ErrNoDriver) {
		t.Fatal(err)
	}
	if err != nil || !runs(d.Properties().Capability, capability) {
		d = sim.New(capability)
	}
	properties, limits := d.Properties(), sim.Properties(capability)
	properties.Capability = capability
	properties.SharedPerBlock = min(properties.SharedPerBlock, limits.SharedPerBlock)
	properties.SharedPerSM = min(properties.SharedPerSM, limits.SharedPerSM)
	return &device{d, t, properties}
}

// Simulated reports whether a result of Device is the simulator, which suits only small problems.
func Simulated(d driver.Device) bool {
	_, ok := d.(*device).Device.(*sim.Device)
	return ok
}

func runs(card, code int) bool { return card == code || card > code && code != 90 }

type device struct {
	driver.Device
	t          testing.TB
	properties driver.Properties
}

func (d *device) Properties() driver.Properties { return d.properties }

// Assemble fails the test itself, since a tuner would only pass over a kernel that does not assemble.
func (d *device) Assemble(ptx string) ([]byte, error) {
	warnings, err := assemble(ptx, d.t.TempDir())
	if err != nil {
		d.t.Error(err)
		return nil, err
	}
	if warnings != "" {
		d.t.Log(warnings)
	}
	return d.Device.Assemble(ptx)
}
