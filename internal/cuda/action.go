package cuda

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
)

// action is a step with the launches of one tactic. Without launches, the host evaluates the step.
type action struct {
	step     *plan.Step
	tactic   kernel.Tactic
	launches []kernel.Launch
	// workspace places, after the program's scratch memory, the buffers that only the tactic knows.
	workspace      map[*plan.Buffer]int
	workspaceBytes int
	firstFault     int // the slot of the step's first check
}

func newAction(step *plan.Step, tactic kernel.Tactic) *action {
	a := &action{step: step, tactic: tactic, launches: tactic.Launches(), workspace: map[*plan.Buffer]int{}}
	views := step.Views()
	for memory := range a.memories {
		b := memory.Buffer
		if _, placed := a.workspace[b]; placed || b == nil || b.Kind != plan.Scratch ||
			slices.ContainsFunc(views, func(v plan.View) bool { return v.Buffer == b }) {
			continue
		}
		a.reserve(b)
	}
	return a
}

func (a *action) reserve(buffers ...*plan.Buffer) {
	for _, b := range buffers {
		a.workspace[b] = a.workspaceBytes
		a.workspaceBytes += plan.RoundUp(b.Bytes, plan.BufferAlign)
	}
}

func (a *action) onHost() bool { return len(a.launches) == 0 }

func (a *action) args(yield func(kernel.Arg) bool) {
	for _, launch := range a.launches {
		for _, arg := range launch.Args {
			if !yield(arg) {
				return
			}
		}
	}
}

func (a *action) memories(yield func(kernel.Memory) bool) {
	for arg := range a.args {
		if tensorMap, ok := arg.(kernel.TensorMap); ok {
			arg = tensorMap.Memory
		}
		if memory, ok := arg.(kernel.Memory); ok && !yield(memory) {
			return
		}
	}
}

// frame says where a run's memory is. Nothing else about a program's launches varies.
type frame struct {
	scratch, workspace, faults driver.Pointer
	inputs, outputs            []driver.Pointer
}

func (f *frame) address(b *plan.Buffer) driver.Pointer {
	switch b.Kind {
	case plan.Input:
		return f.inputs[b.Index]
	case plan.Output:
		return f.outputs[b.Index]
	}
	return f.scratch + driver.Pointer(b.Offset)
}

// appendKey appends bytes that are equal for equal frames of one program.
func (f *frame) appendKey(key []byte) []byte {
	for _, pointers := range [][]driver.Pointer{{f.scratch, f.faults}, f.inputs, f.outputs} {
		for _, p := range pointers {
			key = binary.LittleEndian.AppendUint64(key, uint64(p))
		}
	}
	return key
}

// launch puts the actions' kernels on a stream. Where the tier allows, each after the first starts early.
func (r *residents) launch(actions []*action, f *frame, s driver.Stream) error {
	follows := false
	for _, a := range actions {
		for _, l := range a.launches {
			params, err := r.bind(a, l.Args, f)
			if err == nil {
				err = r.gpu.Launch(driver.Launch{
					Function: r.modules[l.Code].function, Grid: l.Grid, Block: l.Threads, SharedBytes: l.SharedBytes,
					Programmatic: follows && l.Arch == ptx.Hopper, Params: params,
				}, s)
			}
			if err != nil {
				return fmt.Errorf("node %q: kernel %s: %w", a.step.Name, l.Name, err)
			}
			follows = true
		}
	}
	return nil
}

func (r *residents) bind(a *action, args []kernel.Arg, f *frame) ([][]byte, error) {
	params, words := make([][]byte, len(args)), make([]byte, 8*len(args))
	for i, arg := range args {
		room := words[8*i : 8*i]
		switch arg := arg.(type) {
		case kernel.Word:
			params[i] = binary.LittleEndian.AppendUint32(room, uint32(arg))
		case kernel.Memory:
			params[i] = binary.LittleEndian.AppendUint64(room, uint64(r.address(a, arg, f)))
		case kernel.Fault:
			params[i] = binary.LittleEndian.AppendUint64(room, uint64(f.faults)+uint64(a.faultSlot(arg)*faultBytes))
		case kernel.TensorMap:
			arg.Spec.Base = r.address(a, arg.Memory, f)
			encoded, err := r.gpu.EncodeTensorMap(arg.Spec)
			if err != nil {
				return nil, err
			}
			params[i] = encoded[:]
		}
	}
	return params, nil
}

func (r *residents) address(a *action, m kernel.Memory, f *frame) driver.Pointer {
	offset := driver.Pointer(m.Offset)
	if packed := constantOf(m); packed != nil {
		return r.constants[packed.Key] + offset
	}
	if within, ok := a.workspace[m.Buffer]; ok {
		return f.workspace + driver.Pointer(within) + offset
	}
	return f.address(m.Buffer) + offset
}

// record captures the launches as a graph, using a stream that nothing else uses meanwhile.
func (r *residents) record(actions []*action, f *frame, s driver.Stream) (driver.Graph, error) {
	return r.gpu.Capture(s, func() error { return r.launch(actions, f, s) })
}
