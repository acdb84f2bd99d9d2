package conv

import (
	"fmt"
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/ops"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

const (
	chunkColumns = 64
	spanBytes    = quad * vectorBytes

	// Below this many blocks of rows for each multiprocessor, a chain without a head leaves too many of them idle.
	leastChainBlocks = 2
	// With room for fewer, a chain waits for memory longer than its parts do on their own.
	leastWarpgroups = 3
)

// The roles in a chain, in the order of their work. Only the wide one is always there.
const (
	roleHead   = iota // a spatial convolution with few filters, whose result the side or the wide one takes
	roleSide          // pointwise; its result is the wide one's operand
	roleWide          // pointwise; its result is stored
	roleNarrow        // pointwise; it takes the wide result, and its own is stored
	roles
)

// chain is a run of convolutions that pass their results on in registers. In the early stages of
// a bottleneck network, moving the wide tensors takes several times as long as the arithmetic.
type chain [roles]*problem

// chainConfig is all that the kernel's text depends on.
type chainConfig struct {
	Warpgroups int
	Halo       halo
	Warm       bool // the operand can be fetched into the cache
	Ahead      bool // a block of rows early, and the data too
	Links      [roles]link
}

// link is the configuration of one role. It has no filters if the role is empty.
type link struct {
	Data    tensor.DType
	Depth   int // the bytes of a pixel
	Filters int
	Taps    int
	Held    bool // its data is the result of the head or the wide one
	Strided bool
	Finish  finish
}

// fuseChain merges the longest chain in which p is the wide convolution.
func (f *fuser) fuseChain(p *problem) bool {
	if f.target.Arch != ptx.Hopper || p.taps != 1 || p.filters <= p.channels {
		return false
	}
	feeder := func(v plan.View) *problem {
		if users := f.users[v.Buffer]; v.Buffer.Kind == plan.Scratch && len(users) == 2 && f.untouched(users[0]) && users[0].Out[0].Same(v) {
			if q, ok := newProblem(users[0]); ok {
				return q
			}
		}
		return nil
	}
	if f.isSide(p) {
		return false // its turn comes with its reader's
	}
	full := chain{roleWide: p, roleNarrow: f.narrowReader(p)}
	if len(p.Operands) > 0 {
		full[roleSide] = feeder(p.Operands[0])
	}
	heads := []*problem{feeder(p.in), nil}
	if side := full[roleSide]; side != nil {
		heads = slices.Insert(heads, 1, feeder(side.in))
	}
	var best chain
	for _, head := range heads {
		for _, side := range []*problem{full[roleSide], nil} {
			for _, narrow := range []*problem{full[roleNarrow], nil} {
				c := chain{head, side, p, narrow}
				if _, ok := c.config(leastWarpgroups, f.target); ok && len(c.steps()) > len(best.steps()) &&
					(head != nil || p.blocks(false) >= leastChainBlocks*f.target.Multiprocessors) {
					best = c
				}
			}
		}
	}
	steps := best.steps()
	if len(steps) < 2 {
		return false
	}
	var inner []*plan.Buffer
	for _, q := range best[:roleWide] {
		if q != nil {
			inner = append(inner, q.out.Buffer)
		}
	}
	f.replace(steps)
	f.replace([]*plan.Step{p.Step}, plan.Merge(steps, inner...))
	return true
}

// isSide reports whether p's result serves only as the operand of a pointwise convolution.
func (f *fuser) isSide(p *problem) bool {
	users := f.users[p.out.Buffer]
	if len(users) != 2 || len(users[1].Operands) == 0 || !users[1].Operands[0].Same(p.out) {
		return false
	}
	reader, ok := newProblem(users[1])
	return ok && reader.taps == 1
}

// narrowReader finds a pointwise convolution that needs nothing but p's result.
func (f *fuser) narrowReader(p *problem) *problem {
	for _, step := range f.users[p.out.Buffer] {
		if q, ok := newProblem(step); ok && f.untouched(step) && q.in.Same(p.out) && q.pointwise() && len(q.Operands) == 0 {
			return q
		}
	}
	return nil
}

func (c chain) steps() (steps []*plan.Step) {
	for _, p := range c {
		if p != nil {
			steps = append(steps, p.Step)
		}
	}
	return steps
}

// newChain finds the roles of merged steps again.
func newChain(parts []*plan.Step) (c chain, ok bool) {
	role := roleWide
	for i, part := range parts {
		p, ok := newProblem(part)
		switch {
		case !ok:
			return c, false
		case p.taps > 1:
			c[roleHead] = p
		case role == roleWide && i+1 < len(parts) && !parts[i+1].In[ops.InData].Same(p.out):
			c[roleSide] = p
		default:
			c[role], role = p, role+1
		}
	}
	return c, true
}

// config reports whether the kernel can run the chain with that many warpgroups.
func (c chain) config(warpgroups int, target kernel.Target) (chainConfig, bool) {
	wide := c[roleWide]
	config, held := chainConfig{Warpgroups: warpgroups}, 0
	for role, p := range c {
		if p == nil {
			continue
		}
		l := link{
			Data: p.in.DType, Depth: p.channels * p.in.DType.Size(), Filters: p.filters, Taps: p.taps,
			Held:    role == roleNarrow || c[roleHead] != nil && p.in.Same(c[roleHead].out),
			Strided: role != roleHead && !p.pointwise(), Finish: p.finish(chunkColumns, chunkColumns/quad),
		}
		if role == roleSide { // its result is not stored, so it can take the runs of the wide one whatever its type
			l.Finish.Run = vectorBytes / wide.out.DType.Size()
		}
		padded := slices.ContainsFunc(p.sweeps, func(s ops.Sweep) bool { return s.Before+s.After > 0 })
		switch size := p.out.DType.Size(); {
		case l.Data != tensor.Float16 && !l.Data.IsQuantized(), p.groups > 1, len(p.sweeps) != 2, l.Depth%spanBytes != 0,
			l.Filters%chunkColumns != 0, size > 2, role != roleSide && size != l.Data.Size(), role != roleWide && len(p.Operands) > 0,
			role != roleHead && (p.taps > 1 || padded), l.Held && l.Strided:
			return config, false
		case l.Held && role != roleNarrow:
			held++
		}
		config.Links[role] = l
	}
	if head := c[roleHead]; head != nil {
		var ok bool
		if config.Halo, ok = head.halo(); !ok || held != 1 || config.Links[roleHead].Depth > 128 ||
			config.Halo.inputMap(head.in, config.Links[roleHead].Depth).Spec.Check() != nil {
			return config, false
		}
	}
	if c[roleSide] != nil && (len(wide.Operands) > 1 || !config.Links[roleWide].Finish.Operands[0].Vector) {
		return config, false
	}
	config.Warm = c[roleSide] == nil && len(wide.Operands) > 0 && streams(wide.Operands[0])
	return config, config.sharedBytes() <= target.SharedPerBlock && config.spareRegisters() >= 0 && config.Links[roleWide].Filters <= 1024
}

// spareRegisters is what the sums and the fragments leave for loading operands ahead.
func (c chainConfig) spareRegisters() int {
	const working = 32
	used := c.Links[roleNarrow].Filters/2 + working
	for _, l := range c.Links[roleSide:roleNarrow] {
		if l.Filters > 0 {
			used += chunkColumns/2 + l.Depth/8
		}
	}
	return min(255, 512/c.Warpgroups&^7) - max(used, c.Links[roleHead].Filters/2+working)
}

func (l link) weightBytes() int { return l.Taps * l.Depth * l.Filters }

// offset is where a role's weights lie in shared memory, after the barriers. Its table follows them.
func (c chainConfig) offset(role int) int {
	offset := 128
	for _, l := range c.Links[:role] {
		offset += l.weightBytes() + l.Filters*factorBytes
	}
	return offset
}

func (c chainConfig) patchBytes() int  { return c.Halo.pixels() * c.Links[roleHead].Depth }
func (c chainConfig) patchOffset() int { return plan.RoundUp(c.offset(roles), tileAlign) }
func (c chainConfig) patchStride() int { return plan.RoundUp(c.patchBytes(), tileAlign) }
func (c chainConfig) sharedBytes() int { return c.patchOffset() + c.Warpgroups*c.patchStride() }

// chainTiling gives each warpgroup its own blocks of rows.
type chainTiling struct {
	chain
	backwards bool
}

func (t chainTiling) conv() *problem { return t.chain[roleWide] }
func (t chainTiling) tiles() int     { return t.conv().blocks(t.chain[roleHead] != nil) }

func (c chain) tactics(step *plan.Step, target kernel.Target) (tactics []kernel.Tactic) {
	t := chainTiling{c, step.Backwards}
	grid := min(t.tiles(), target.Multiprocessors)
	for warpgroups := 1; warpgroups <= min(4, plan.CeilDiv(t.tiles(), grid)); warpgroups++ {
		config, ok := c.config(warpgroups, target)
		for _, ahead := range []bool{false, true} {
			if !ok || ahead && t.tiles() <= warpgroups*grid {
				continue
			}
			config := config
			config.Ahead = ahead
			tactics = append(tactics, kernel.Tactic{
				Name: fmt.Sprint("wgmma chain warpgroups=", warpgroups, " ahead=", ahead),
				Cost: 2 + float64(step.Traffic())/float64(memoryBytesPerClock*clocksPerMicrosecond*grid)*(1+0.5/float64(warpgroups)),
				Launches: func() []kernel.Launch {
					return []kernel.Launch{kernel.Generate(config, generateChain).Launch(t, grid, config.sharedBytes())}
				},
			})
		}
	}
	return tactics
}

// pieces packs the weights as 16-byte pieces of the depth, each for all columns. Where the data comes from
// registers, the words of each 64 bytes are transposed, because a thread's run gives a word to each of four pieces.
func (p *problem) pieces(run int, fromRegisters bool) kernel.Memory {
	rows := p.weights(packing{run, p.filters, p.channels}).Packed
	type key struct {
		rows          any
		fromRegisters bool
	}
	return kernel.Memory{Packed: &kernel.Packed{Key: key{rows.Key, fromRegisters}, Make: func() []byte {
		source := tensor.Reinterpret[uint32](rows.Make())
		packed, depth := make([]uint32, len(source)), len(source)/p.filters
		for i, word := range source {
			column, at := i/depth, i%depth
			if fromRegisters {
				at = at&^15 + at%4*4 + at/4%4
			}
			packed[(at/4*p.filters+column)*4+at%4] = word
		}
		return tensor.Reinterpret[byte](packed)
	}}}
}

// bound is a role's problem with the buffers that the chain does not allocate replaced by one that it does.
// The epilogue declares parameters for them, and never uses those.
func (c chain) bound(role int) *problem {
	p := *c[role]
	if role < roleWide {
		p.out = c[roleWide].out
	}
	if role == roleWide && c[roleSide] != nil {
		step := *p.Step
		step.Operands, p.Step = []plan.View{p.out}, &step
	}
	return &p
}
