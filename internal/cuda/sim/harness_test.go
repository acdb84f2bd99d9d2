package sim_test

import (
	"encoding/binary"
	"math/rand/v2"
	"testing"

	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/ptx"
)

const sharedBytes = 32 << 10

// rig runs one-block kernels whose parameters are an input, an output and perhaps a tensor map of the input.
type rig struct {
	t *testing.T
	driver.Device
	*ptx.Builder
	in, out      ptx.Address
	spec         *driver.TensorMapSpec
	programmatic bool
}

func newRig(t *testing.T, d driver.Device, threads int) *rig {
	b := ptx.New("test", ptx.Arch(d.Properties().Capability), threads)
	return &rig{t: t, Device: d, Builder: b, in: ptx.Global(b.PointerParam()), out: ptx.Global(b.PointerParam())}
}

func (r *rig) tensorMap(spec driver.TensorMapSpec) ptx.TensorMap {
	r.spec = &spec
	return r.TensorMapParam()
}

// barrier returns an mbarrier at the end of shared memory, which one thread arrives at.
func (r *rig) barrier() ptx.Barrier {
	m := ptx.Barrier(r.Shared().At(sharedBytes - ptx.BarrierBytes))
	r.first(func() {
		m.Init(1)
		r.FenceAsync()
	})
	r.SyncBlock()
	return m
}

func (r *rig) first(body func()) { r.If(r.ThreadID().Eq(0), body) }

func (r *rig) copyWords(to, from ptx.Address, bytes int) {
	r.For(r.ThreadID(), bytes/4, r.Threads(), func(i ptx.Value) { to.Index(i, 4).Store(ptx.U32, from.Index(i, 4).Load(ptx.U32)) })
}

// emit stores each thread's values, one thread after another.
func (r *rig) emit(values ...ptx.Value) {
	for i, v := range values {
		r.out.Index(r.ThreadID(), 4*len(values)).At(4*i).Store(v.Type, v)
	}
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) try(input []byte, outputBytes int) ([]byte, error) {
	r.t.Helper()
	image, err := r.Assemble(r.String())
	r.check(err)
	_, f, err := r.Load(image, "test", sharedBytes)
	r.check(err)
	in, err := r.Alloc(len(input))
	r.check(err)
	out, err := r.Alloc(outputBytes)
	r.check(err)
	r.check(r.Upload(in, input, 0))
	params := [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(in)), binary.LittleEndian.AppendUint64(nil, uint64(out))}
	if r.spec != nil {
		r.spec.Base = in
		m, err := r.EncodeTensorMap(*r.spec)
		r.check(err)
		params = append(params, m[:])
	}
	l := driver.Launch{Function: f, Grid: 1, Block: r.Threads(), SharedBytes: sharedBytes, Params: params, Programmatic: r.programmatic}
	if err := r.Launch(l, 0); err != nil {
		return nil, err
	}
	output := make([]byte, outputBytes)
	r.check(r.Download(output, out, 0))
	return output, r.Synchronize(0)
}

func run[T any](r *rig, input []byte, count int) []T {
	r.t.Helper()
	values := make([]T, count)
	output, err := r.try(input, binary.Size(values))
	r.check(err)
	_, err = binary.Decode(output, binary.LittleEndian, values)
	r.check(err)
	return values
}

func randomBytes(count int) []byte {
	data := make([]byte, count)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data) // it never fails
	return data
}
