package sim_test

import (
	"strings"
	"testing"

	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/cuda/sim"
)

func TestFaultsAreReported(t *testing.T) {
	product := func(r *rig, fenced bool) []ptx.Value {
		r.copyWords(r.Shared(), r.in, 2048)
		if fenced {
			r.FenceAsync()
		}
		r.SyncBlock()
		sums, m := r.Registers(ptx.S32, 4), ptx.SwizzledMatrix(r.Shared(), 32)
		r.BeginProducts()
		ptx.Product{M: 64, N: 8, K: 32, A: ptx.S8, B: ptx.S8}.Warpgroup(sums, m, m, false)
		r.CommitProducts()
		return sums
	}
	for name, c := range map[string]struct {
		want   string
		kernel func(r *rig)
	}{
		"past the end":       {"out of bounds", func(r *rig) { r.in.At(2048).Load(ptx.U8) }},
		"before the start":   {"out of bounds", func(r *rig) { r.in.At(-4).Load(ptx.U32) }},
		"past shared memory": {"out of bounds", func(r *rig) { r.Shared().At(sharedBytes).Load(ptx.U8) }},
		"misaligned vector":  {"misaligned", func(r *rig) { r.in.At(8).LoadVector(ptx.U32, 4) }},
		"unwritten global":   {"unwritten", func(r *rig) { r.out.Load(ptx.U32) }},
		"unwritten shared":   {"undefined value", func(r *rig) { r.emit(r.Shared().Load(ptx.U32).Add(1)) }},
		"unwritten register": {"condition is undefined", func(r *rig) { r.ExitIf(r.Register(ptx.U32).Eq(0)) }},
		"missing barrier": {"undefined value", func(r *rig) {
			r.Shared().Index(r.ThreadID(), 4).Store(ptx.U32, r.ThreadID())
			r.emit(r.Shared().Index(r.ThreadID().Xor(32), 4).Load(ptx.U32))
		}},
		"copy not awaited": {"undefined value", func(r *rig) {
			ptx.CopyAsync(r.Shared(), r.in, 16, 16)
			r.CommitCopies()
			r.AwaitCopies(1)
			r.emit(r.Shared().Load(ptx.U32))
		}},
		"product not awaited": {"undefined value", func(r *rig) { r.emit(product(r, true)...) }},
		"missing proxy fence": {"fence.proxy.async", func(r *rig) { product(r, false) }},
		"operand overwritten": {"still reads", func(r *rig) {
			product(r, true)
			r.Shared().Store(ptx.U32, r.ThreadID())
		}},
		"too few bytes": {"lacks 0 arrivals and 16 bytes", func(r *rig) {
			full := r.barrier()
			r.first(func() {
				full.ArriveExpecting(32)
				ptx.BulkLoad(r.Shared(), r.in, 16, full)
			})
			full.Wait(0)
		}},
		"too few warps": {"deadlock", func(r *rig) { r.Sync(1, 160) }},
		"early write": {"before griddepcontrol.wait", func(r *rig) {
			r.programmatic = true
			r.emit(r.ThreadID())
			r.AwaitPrevious()
		}},
		"no wait": {"no block runs", func(r *rig) { r.programmatic = true }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, sim.New(90), 128)
			c.kernel(r)
			if _, err := r.try(randomBytes(2048), 2048); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
		})
	}
}

func TestGraphsRunOnlyWhenReplayed(t *testing.T) {
	r := newRig(t, sim.New(90), 1)
	host, p, err := r.AllocPinned(1)
	r.check(err)
	s, err := r.NewStream()
	r.check(err)
	host[0] = 1
	g, err := r.Capture(s, func() error { return r.Fill(p, 2, 1, s) })
	r.check(err)
	captured := host[0]
	r.check(r.Replay(g, s))
	if captured != 1 || host[0] != 2 {
		t.Errorf("got %d after the capture and %d after the replay, want 1 and 2", captured, host[0])
	}
}
