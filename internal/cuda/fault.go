package cuda

import (
	"fmt"
	"sync/atomic"

	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/tensor"
)

// Kernels report bad indices in a worker's pinned memory, which the host reads without a call of the driver.
// Steps take the slots in turn, so that a run in flight does not write to those of another program.
const (
	faultSlots = 4096
	faultBytes = 8
)

type indexCheck struct {
	node    string
	slot    int
	explain func(index int64) error
}

func (a *action) faultSlot(f kernel.Fault) int { return (a.firstFault + f.Check) % faultSlots }

func (c *compiler) assignFaults(a *action) (checks []indexCheck) {
	var faults []kernel.Fault
	for arg := range a.args {
		if fault, ok := arg.(kernel.Fault); ok {
			faults = append(faults, fault)
		}
	}
	a.firstFault = int(c.faultSites.Add(uint32(len(faults)))%faultSlots) + faultSlots - len(faults)
	for _, fault := range faults {
		checks = append(checks, indexCheck{a.step.Name, a.faultSlot(fault), fault.Explain})
	}
	return checks
}

func (w *worker) Fault(p backend.Program) (err error) {
	checks := p.(*program).checks
	if len(checks) == 0 || w.faults.host == nil {
		return nil
	}
	slots := tensor.Reinterpret[int64](w.faults.host)
	for _, check := range checks {
		if atomic.LoadInt64(&slots[check.slot]) == 0 {
			continue
		}
		if index := atomic.SwapInt64(&slots[check.slot], 0); err == nil {
			err = fmt.Errorf("node %q: %w", check.node, check.explain(index))
		}
	}
	return err
}
