package conv

import (
	"slices"

	"github.com/octane/octane/internal/cuda/kernel"
	"github.com/octane/octane/internal/cuda/ptx"
	"github.com/octane/octane/internal/plan"
)

// warpLoader fills the stages. A thread copies the same piece of rows that lie a pass apart.
type warpLoader struct {
	*warpKernel
	pass        int
	row, target ptx.Value // the thread's first, and its piece's offset in a stage
	depth       ptx.Value // the offset of its next piece in a column of weights

	input               ptx.Address // at the tile's first channel
	pitch, channelBytes ptx.Value   // the latter from that channel on
	tapBytes            ptx.Divisor
	axes                []loaderAxis
	origins             []origin
	weights             ptx.Address // at the thread's first column
	columnBytes         ptx.Value
}

type loaderAxis struct {
	out, kernel                  ptx.Divisor
	in, stride, before, dilation ptx.Value
}

// origin is where a row's first tap falls, which may be in the padding.
type origin struct {
	pixel    ptx.Value
	position []ptx.Value
}

func (k *warpKernel) newLoader() *warpLoader {
	type tiling = *warpTiling
	size := k.Data.Size()
	row, piece := k.ThreadID().DivMod(k.Depth / k.Piece)
	l := &warpLoader{
		warpKernel: k, pass: k.threads() * k.Piece / k.Depth, row: row, depth: piece.Mul(k.Piece),
		pitch:       k.Int(func(t tiling) int { return pitchBytes(t.in) }),
		tapBytes:    k.Divisor(func(t tiling) int { return t.tapBytes }),
		columnBytes: k.Int(func(t tiling) int { return t.taps * t.tapBytes }),
	}
	l.target = k.swizzled(row, l.depth)
	channel := declareFirstChannel(k.Template, k.Data)(k.firstColumn)
	l.input = ptx.Global(k.Pointer(func(t tiling) kernel.Memory { return kernel.MemoryOf(t.in) })).Index(channel, size)
	l.channelBytes = k.Int(func(t tiling) int { return t.channels }).Sub(channel).Mul(size)
	l.weights = k.packed(func(t tiling) kernel.Memory { return t.packedWeights }).Index(k.firstColumn.Add(row), l.columnBytes)
	for i := range k.Rank {
		l.axes = append(l.axes, loaderAxis{
			out: k.Divisor(func(t tiling) int { return t.sweeps[i].Out }), kernel: k.Divisor(func(t tiling) int { return t.sweeps[i].Kernel }),
			in: k.Int(func(t tiling) int { return t.sweeps[i].In }), stride: k.Int(func(t tiling) int { return t.sweeps[i].Stride }),
			before: k.Int(func(t tiling) int { return t.sweeps[i].Before }), dilation: k.Int(func(t tiling) int { return t.sweeps[i].Dilation }),
		})
	}
	for i := range plan.CeilDiv(k.rows(), l.pass) {
		l.origins = append(l.origins, l.originOf(k.firstRow.Add(row).Add(i*l.pass).Min(k.pixels.Sub(1)))) // surplus rows repeat the last
	}
	return l
}

func (l *warpLoader) originOf(pixel ptx.Value) origin {
	o := origin{pixel, make([]ptx.Value, l.Rank)}
	for i, axis := range slices.Backward(l.axes) {
		o.pixel, o.position[i] = axis.out.DivMod(o.pixel)
	}
	for i, axis := range l.axes {
		o.position[i] = o.position[i].Mul(axis.stride).Sub(axis.before)
		o.pixel = o.pixel.MulAdd(axis.in, o.position[i])
	}
	return o
}

// shiftOf is how far a tap lies from the origin.
func (l *warpLoader) shiftOf(tap ptx.Value) origin {
	shift := origin{l.Var(ptx.U32, 0), make([]ptx.Value, l.Rank)}
	for i := l.Rank - 1; i > 0; i-- {
		tap, shift.position[i] = l.axes[i].kernel.DivMod(tap)
	}
	for i, axis := range l.axes {
		if i == 0 {
			shift.position[0] = tap
		}
		shift.position[i] = shift.position[i].Mul(axis.dilation)
		shift.pixel = shift.pixel.MulAdd(axis.in, shift.position[i])
	}
	return shift
}

// transfer is one piece on its way to a stage.
type transfer struct {
	row         int // in the stage, less the thread's first
	from        ptx.Address
	whole, tail ptx.Value // if neither holds, the piece is zeros; tail is the zero Value if it cannot hold
	wanted      ptx.Value // the zero Value if all threads have a row in this pass
}

// transfers lists the thread's pieces of the next step.
func (l *warpLoader) transfers() (list []transfer) {
	wanted := func(row, rows int) ptx.Value {
		if row+l.pass <= rows {
			return ptx.Value{}
		}
		return l.row.Lt(rows - row)
	}
	tap, at := l.tapBytes.DivMod(l.depth)
	shift, exists := l.shiftOf(tap), l.depth.Lt(l.columnBytes)
	channels, whole := l.input.Index(at, 1), exists.And(at.Add(l.Piece).Le(l.channelBytes))
	for i, o := range l.origins {
		var inside ptx.Value
		for j, axis := range l.axes {
			inside = ptx.All(inside, o.position[j].Add(shift.position[j]).Lt(axis.in))
		}
		t := transfer{row: i * l.pass, from: channels.Index(o.pixel.Add(shift.pixel), l.pitch), whole: ptx.All(whole, inside), wanted: wanted(i*l.pass, l.rows())}
		if l.Tail > 0 {
			t.tail = ptx.All(exists, at.Add(l.Tail).Eq(l.channelBytes), inside)
		}
		list = append(list, t)
	}
	weights := l.weights.Index(l.depth, 1)
	for column := 0; column < l.columns(); column += l.pass {
		list = append(list, transfer{row: l.rows() + column, from: weights, whole: exists, wanted: wanted(column, l.columns())})
		weights = weights.Index(l.columnBytes, l.pass)
	}
	l.depth.Set(l.depth.Add(l.Depth))
	return list
}

// fetch starts loading the next step into a stage. Before Ampere the pieces pass
// through registers, and land stores them; products in between hide the latency.
func (l *warpLoader) fetch(stage ptx.Value) (land func()) {
	list, target := l.transfers(), l.Shared().Index(stage.Add(l.target), 1)
	if l.Arch >= ptx.Ampere {
		for _, t := range list {
			valid := t.whole.Select(l.Var(ptx.U32, l.Piece), 0)
			if t.tail.Valid() {
				valid = t.tail.Select(l.Var(ptx.U32, l.Tail), valid)
			}
			l.Guard(t.wanted, func() { ptx.CopyAsync(target.At(t.row*l.Depth), t.from, l.Piece, valid) })
		}
		l.CommitCopies()
		return func() {}
	}
	pieces := make([][]ptx.Value, len(list))
	for i, t := range list {
		pieces[i] = l.load(t)
	}
	return func() {
		for i, t := range list {
			l.Guard(t.wanted, func() { target.At(t.row*l.Depth).Store(ptx.U32, pieces[i]...) })
		}
	}
}

func (l *warpLoader) load(t transfer) []ptx.Value {
	words := make([]ptx.Value, l.Piece/wordBytes)
	for i := range words {
		words[i] = l.Var(ptx.U32, 0)
	}
	l.Guard(ptx.All(t.wanted, t.whole), func() { t.from.LoadInto(ptx.U32, words...) })
	if !t.tail.Valid() {
		return words
	}
	l.Guard(ptx.All(t.wanted, t.tail), func() {
		last := l.Tail / wordBytes
		for i := range last {
			t.from.At(i*wordBytes).LoadInto(ptx.U32, words[i])
		}
		if l.Tail&2 != 0 {
			t.from.At(last*wordBytes).LoadInto(ptx.U16, words[last])
		}
		if l.Tail&1 != 0 {
			words[last].Set(t.from.At(l.Tail-1).Load(ptx.U8).MulAdd(1<<(l.Tail&2*8), words[last]))
		}
	})
	return words
}

// await waits until the whole block has all but the given number of its latest steps.
func (l *warpLoader) await(pending int) {
	if l.Arch >= ptx.Ampere {
		l.AwaitCopies(pending)
	}
	l.SyncBlock()
}
