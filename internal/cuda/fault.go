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
	explain kernel.Fault
}

func (w *worker) Fault(p backend.Program) (err error) {
	if w.faults.host == nil {
		return nil
	}
	slots := tensor.Reinterpret[int64](w.faults.host)
	for _, check := range p.(*program).checks {
		if atomic.LoadInt64(&slots[check.slot]) == 0 {
			continue
		}
		if index := atomic.SwapInt64(&slots[check.slot], 0); err == nil {
			err = fmt.Errorf("node %q: %w", check.node, check.explain(index))
		}
	}
	return err
}
