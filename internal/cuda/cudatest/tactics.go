package cudatest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// junk is in every byte that no view holds. The simulator's unwritten memory looks the same.
const junk = 0xff

// tolerances are relative to one more than a value's magnitude. Other types must be equal.
var tolerances = map[tensor.DType]float64{tensor.Float32: 2e-5, tensor.Float16: 2e-3, tensor.BFloat16: 2e-2, tensor.Float64: 1e-12}

// Target is what kernels for a result of Device are generated for.
func Target(d driver.Device) kernel.Target {
	return kernel.Target{Arch: ptx.Arch(d.Properties().Capability), Properties: d.Properties()}
}

// Random returns normal floats times a factor, or integers of any value.
func Random(random *rand.Rand, dtype tensor.DType, shape tensor.Shape, factor float64) *tensor.Tensor {
	t := tensor.New(dtype, shape)
	for i := range t.Len() {
		if dtype.IsFloat() {
			t.SetFloat(i, factor*random.NormFloat64())
		} else {
			t.SetInt(i, int64(random.Uint64()))
		}
	}
	return t
}

// CheckTactics runs each tactic on random inputs, and compares what it writes with the step's
// reference definition. A tactic may touch nothing between and around the elements of the step's views.
func CheckTactics(t *testing.T, d driver.Device, step *plan.Step, tactics []kernel.Tactic) {
	t.Helper()
	if len(tactics) == 0 {
		t.Fatal("the step has no tactics")
	}
	before, random := hostMemory{}, rand.New(rand.NewPCG(1, 2))
	for _, v := range slices.Concat(step.In, step.Operands) {
		if v.Buffer.Kind != plan.Constant {
			tensor.Copy(v.DType, before.of(v.Buffer), v.Layout, Random(random, v.DType, v.Shape, 1).Bytes(), tensor.RowMajor(v.Shape))
		}
	}
	want, parts := hostMemory{}, []*plan.Step{step}
	for buffer, data := range before {
		want[buffer] = bytes.Clone(data)
	}
	if merged, ok := step.Op.(plan.Merged); ok {
		parts = merged.Parts
	}
	for _, part := range parts {
		if err := part.Eval(want.of); err != nil {
			t.Fatal(err)
		}
	}
	for _, tactic := range tactics {
		t.Run(tactic.Name, func(t *testing.T) {
			r := &run{t: t, Device: d, step: step, before: before, buffers: map[*plan.Buffer]driver.Pointer{}}
			for _, l := range tactic.Launches() {
				r.launch(l)
			}
			for _, out := range step.Out {
				got := make([]byte, out.Buffer.Bytes)
				r.check(r.Download(got, r.buffer(out.Buffer), 0))
				r.check(r.Synchronize(0))
				expected := want[out.Buffer]
				if slices.ContainsFunc(parts, func(part *plan.Step) bool { return part.OwnsPadding && part.Out[0].Same(out) }) {
					expected = bytes.Clone(got)
					tensor.Copy(out.DType, expected, out.Layout, want[out.Buffer], out.Layout)
				}
				r.check(compare(out.DType, got, expected))
			}
		})
	}
}

type hostMemory map[*plan.Buffer][]byte

func (m hostMemory) of(b *plan.Buffer) []byte {
	if b.Kind == plan.Constant {
		return b.Const.Bytes()
	}
	if m[b] == nil {
		m[b] = bytes.Repeat([]byte{junk}, b.Bytes)
	}
	return m[b]
}

func compare(dtype tensor.DType, gotBytes, wantBytes []byte) error {
	shape := tensor.Shape{len(gotBytes) / dtype.Size()}
	got, want := tensor.New(dtype, shape), tensor.New(dtype, shape)
	copy(got.Bytes(), gotBytes)
	copy(want.Bytes(), wantBytes)
	for i := range got.Len() {
		if x, y := got.Float(i), want.Float(i); got.Bits(i) != want.Bits(i) && !(math.Abs(x-y) < tolerances[dtype]*(1+math.Abs(y))) {
			return fmt.Errorf("element %d of the result's buffer is %v, want %v", i, x, y)
		}
	}
	return nil
}

// run is one tactic's memory on the device.
type run struct {
	t *testing.T
	driver.Device
	step    *plan.Step
	before  hostMemory
	buffers map[*plan.Buffer]driver.Pointer
}

func (r *run) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *run) alloc(size int) driver.Pointer {
	p, err := r.Alloc(size)
	r.check(err)
	r.t.Cleanup(func() { r.check(r.Free(p)) })
	return p
}

func (r *run) upload(data []byte) driver.Pointer {
	p := r.alloc(len(data))
	r.check(r.Upload(p, data, 0))
	return p
}

// buffer places a buffer on first use. The simulator gets only the elements of the inputs, and so guards the rest.
func (r *run) buffer(b *plan.Buffer) driver.Pointer {
	if p, ok := r.buffers[b]; ok {
		return p
	}
	data := r.before.of(b)
	if b.Kind == plan.Constant || !Simulated(r.Device) {
		r.buffers[b] = r.upload(data)
		return r.buffers[b]
	}
	r.buffers[b] = r.alloc(b.Bytes)
	for _, v := range slices.Concat(r.step.In, r.step.Operands) {
		if v.Buffer != b {
			continue
		}
		for _, index := range v.Shape.Indices() {
			at := v.At(index) * v.DType.Size()
			if err := r.Upload(r.buffers[b]+driver.Pointer(at), data[at:][:v.DType.Size()], 0); err != nil {
				r.t.Fatal(err)
			}
		}
	}
	return r.buffers[b]
}

func (r *run) address(m kernel.Memory) driver.Pointer {
	if m.Buffer == nil {
		return r.upload(m.Packed.Make()) + driver.Pointer(m.Offset)
	}
	return r.buffer(m.Buffer) + driver.Pointer(m.Offset)
}

func (r *run) launch(l kernel.Launch) {
	image, err := r.Assemble(l.PTX)
	r.check(err)
	module, function, err := r.Load(image, l.Name, l.SharedBytes)
	r.check(err)
	params := make([][]byte, len(l.Args))
	for i, arg := range l.Args {
		switch arg := arg.(type) {
		case kernel.Word:
			params[i] = binary.LittleEndian.AppendUint32(nil, uint32(arg))
		case kernel.Memory:
			params[i] = binary.LittleEndian.AppendUint64(nil, uint64(r.address(arg)))
		case kernel.TensorMap:
			arg.Spec.Base = r.address(arg.Memory)
			m, err := r.EncodeTensorMap(arg.Spec)
			r.check(err)
			params[i] = m[:]
		}
	}
	r.check(r.Launch(driver.Launch{
		Function: function, Grid: l.Grid, Block: l.Threads, SharedBytes: l.SharedBytes, Programmatic: l.Arch == ptx.Hopper, Params: params,
	}, 0))
	r.check(r.Synchronize(0))
	r.check(r.Unload(module))
}
