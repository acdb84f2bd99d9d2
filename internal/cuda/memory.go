package cuda

import (
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/plan"
)

// footprint is the memory that a run needs of a worker.
type footprint struct {
	plan           *plan.Program
	workspaceBytes int
	faults         bool
}

func newFootprint(p *plan.Program, actions []*action) footprint {
	f := footprint{plan: p}
	for _, a := range actions {
		f.workspaceBytes = max(f.workspaceBytes, a.workspaceBytes)
	}
	return f
}

func (f footprint) arenaBytes(inputs, outputs []driver.Pointer) int {
	return f.plan.ScratchBytes + f.workspaceBytes + stagedBytes(f.plan.Inputs, inputs) + stagedBytes(f.plan.Outputs, outputs)
}

// usable reports whether kernels can work on the caller's memory for port i.
func usable(pointers []driver.Pointer, i int) bool {
	return pointers != nil && pointers[i]%plan.BufferAlign == 0
}

func stagedBytes(ports []plan.View, pointers []driver.Pointer) (bytes int) {
	for i, port := range ports {
		if !usable(pointers, i) {
			bytes += plan.RoundUp(port.Buffer.Bytes, plan.BufferAlign)
		}
	}
	return bytes
}

// place sets the worker's frame. Inputs and outputs for which the caller has no usable memory get some in the arena.
// The worker's earlier work must be ordered before what comes next on the stream.
func (w *worker) place(m *footprint, inputs, outputs []driver.Pointer, s driver.Stream) error {
	ports := m.plan.ScratchBytes + m.workspaceBytes
	if err := w.growArena(m.arenaBytes(inputs, outputs), s); err != nil {
		return err
	}
	if m.faults && w.faults.host == nil {
		if err := w.faults.grow(w.gpu, faultSlots*faultBytes); err != nil {
			return err
		}
		clear(w.faults.host)
	}
	f, next := &w.frame, w.arena+driver.Pointer(ports)
	f.scratch, f.workspace, f.faults = w.arena, w.arena+driver.Pointer(m.plan.ScratchBytes), w.faults.device
	f.inputs, next = placePorts(f.inputs[:0], m.plan.Inputs, inputs, next)
	f.outputs, _ = placePorts(f.outputs[:0], m.plan.Outputs, outputs, next)
	return nil
}

func placePorts(places []driver.Pointer, ports []plan.View, pointers []driver.Pointer, next driver.Pointer) ([]driver.Pointer, driver.Pointer) {
	for i, port := range ports {
		if usable(pointers, i) {
			places = append(places, pointers[i])
		} else {
			places = append(places, next)
			next += driver.Pointer(plan.RoundUp(port.Buffer.Bytes, plan.BufferAlign))
		}
	}
	return places, next
}

func (w *worker) growArena(bytes int, s driver.Stream) (err error) {
	if bytes <= w.arenaBytes {
		return nil
	}
	if err := w.gpu.Synchronize(s); err != nil {
		return err
	}
	if err := w.freeArena(); err != nil {
		return err
	}
	for _, bytes := range []int{max(bytes, w.reserved), bytes} { // a full GPU may still have room for this run
		if w.arena, err = w.alloc(bytes); err == nil {
			w.arenaBytes = bytes
			break
		}
	}
	return err
}

func (w *worker) freeArena() error {
	arena := w.arena
	if w.arena, w.arenaBytes = 0, 0; arena == 0 {
		return nil
	}
	return w.gpu.Free(arena)
}

// pinned is page-locked host memory.
type pinned struct {
	host   []byte
	device driver.Pointer
}

// grow makes room for the given number of bytes. It does not keep the contents.
func (p *pinned) grow(gpu driver.Device, bytes int) (err error) {
	if bytes <= len(p.host) {
		return nil
	}
	if err := p.free(gpu); err != nil {
		return err
	}
	p.host, p.device, err = gpu.AllocPinned(bytes)
	return err
}

func (p *pinned) free(gpu driver.Device) error {
	host := p.host
	if *p = (pinned{}); host == nil {
		return nil
	}
	return gpu.FreePinned(host)
}
