package sim_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/x448/float16"

	"github.com/octane/octane/internal/cuda/cudatest"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/cuda/ptx"
)

// The tests in this file also run on a real GPU, which holds their expectations, and so the simulator, to the hardware.

func TestScalarInstructions(t *testing.T) {
	r := newRig(t, cudatest.Device(t, 80), 1)
	f := func(x float64) ptx.Value { return r.Var(ptx.F32, x) }
	s := func(x int) ptx.Value { return r.Var(ptx.S32, x) }
	flag := func(p ptx.Value) ptx.Value { return p.Select(s(1), 0) }
	bits := func(x float32) int { return int(math.Float32bits(x)) }
	dot := s(5)
	ptx.Dot4(dot, s(0xff02), ptx.U8, s(0xfe03), ptx.S8)
	quotient, remainder := r.Var(ptx.U32, 1000003).DivMod(7)
	cases := []struct {
		got  ptx.Value
		want int
	}{
		{s(-7).Div(2), -3}, {s(-7).Rem(2), -1}, {s(-7).Shr(1), -4}, {s(-7).As(ptx.U32).Shr(40), 0}, {s(-7).Abs(), 7},
		{s(-7).Min(3), -7}, {s(-7).As(ptx.U32).Min(3), 3}, {s(0xf0).Field(4, 4), -1}, {s(-7).MulHigh(1 << 30), -2},
		{quotient, 142857}, {remainder, 4}, {dot, 5 + 2*3 - 255*2}, {s(0x80ff).Bytes(ptx.S8)[1], -128},
		{f(2.5).Round(ptx.ToEven, ptx.S32), 2}, {f(-300).Round(ptx.ToZero, ptx.S8), -128}, {f(math.NaN()).Round(ptx.Up, ptx.S32), 0},
		{f(math.NaN()).Max(1), bits(1)}, {flag(f(math.NaN()).Ne(1)), 0}, {flag(s(-1).Lt(0)), 1}, {flag(s(-1).As(ptx.U32).Lt(0)), 0},
		{f(1+0x1p-12).MulAdd(1+0x1p-12, 0x1p-80), bits(1 + 0x1p-11 + 0x1p-23)}, // rounding twice would give the even neighbour
		{s(1<<24 + 1).Convert(ptx.F32), bits(1 << 24)}, {f(3).Approx(ptx.Exp2), bits(8)},
		{ptx.PackHalves(f(1), f(65520)), 0x7c003c00},
		{ptx.PackSaturated(ptx.S8, []ptx.Value{s(1), s(-2), s(300), s(-300)}), 0x807ffe01},
	}
	var values []ptx.Value
	for _, c := range cases {
		values = append(values, c.got)
	}
	r.emit(values...)
	for i, got := range run[uint32](r, nil, len(cases)) {
		if want := uint32(cases[i].want); got != want {
			t.Errorf("case %d: got %#x, want %#x", i, got, want)
		}
	}
}

func TestDivergentLanesMeetAgain(t *testing.T) {
	r := newRig(t, cudatest.Device(t, 61), 64)
	sum := r.Var(ptx.U32, 0)
	r.For(0, r.ThreadID(), 1, func(i ptx.Value) {
		r.IfElse(i.And(1).Eq(0), func() { sum.Set(sum.Add(3)) }, func() { sum.Set(sum.Sub(1)) })
	})
	r.Shared().Index(r.ThreadID(), 4).Store(ptx.U32, sum.ShuffleXor(1))
	r.SyncBlock()
	r.emit(r.Shared().Index(r.ThreadID().Xor(32), 4).Load(ptx.U32))
	for thread, got := range run[int32](r, nil, 64) {
		if n := int32(thread ^ 33); got != n+n%2*2 {
			t.Fatalf("thread %d: got %d", thread, got)
		}
	}
}

// operands returns rows of 32 bytes of type t, and the dot product of the first k elements of two of them.
func operands(t ptx.Type, rows int) ([]byte, func(p ptx.Product, a, b int) uint32) {
	data := randomBytes(32 * rows)
	for i := 0; t == ptx.F16 && i < len(data); i += 2 {
		binary.LittleEndian.PutUint16(data[i:], float16.Fromfloat32(float32(int8(data[i]))).Bits())
	}
	element := func(t ptx.Type, row, k int) int {
		switch t {
		case ptx.F16:
			return int(float16.Frombits(binary.LittleEndian.Uint16(data[32*row+2*k:])).Float32())
		case ptx.S8:
			return int(int8(data[32*row+k]))
		}
		return int(data[32*row+k])
	}
	return data, func(p ptx.Product, a, b int) uint32 {
		sum := 0
		for k := range p.K {
			sum += element(p.A, a, k) * element(p.B, b, k)
		}
		if t == ptx.F16 {
			return math.Float32bits(float32(sum))
		}
		return uint32(sum)
	}
}

func TestWarpProducts(t *testing.T) {
	for _, p := range []ptx.Product{
		{M: 16, N: 8, K: 32, A: ptx.U8, B: ptx.S8}, {M: 8, N: 8, K: 16, A: ptx.S8, B: ptx.S8},
		{M: 16, N: 8, K: 16, A: ptx.F16, B: ptx.F16}, {M: 16, N: 8, K: 8, A: ptx.F16, B: ptx.F16},
	} {
		r := newRig(t, cudatest.Device(t, 80), 32)
		input, dot := operands(p.A, 32)
		ptx.CopyAsync(r.Shared().Index(r.Lane(), 32), r.in.Index(r.Lane(), 32), 16, 16)
		ptx.CopyAsync(r.Shared().Index(r.Lane(), 32).At(16), r.in.Index(r.Lane(), 32).At(16), 16, 16)
		r.CommitCopies()
		r.AwaitCopies(0)
		r.SyncWarp()
		load := func(first, rows int) []ptx.Value {
			piece, row := r.Lane().DivMod(rows)
			return r.Shared().At(32*first).Index(row, 32).Index(piece.And(1), 16).LoadMatrices(rows/8*p.K*p.A.Bytes()/16, false)
		}
		sums := r.Registers(p.Accumulator(), p.M/4)
		for _, sum := range sums {
			sum.Set(0)
		}
		p.Warp(sums, load(0, p.M), load(16, p.N))
		r.emit(sums...)
		for i, got := range run[uint32](r, input, p.M*p.N) {
			lane, register := i/len(sums), i%len(sums)
			if want := dot(p, lane/4+register/2*8, 16+lane%4*2+register%2); got != want {
				t.Fatalf("%v, lane %d, register %d: got %#x, want %#x", p, lane, register, got, want)
			}
		}
	}
}

func TestWarpgroupProducts(t *testing.T) {
	const rows, firstA, firstB = 96, 3, 72
	for _, p := range []ptx.Product{{M: 64, N: 16, K: 32, A: ptx.S8, B: ptx.S8}, {M: 64, N: 24, K: 16, A: ptx.F16, B: ptx.F16}} {
		for _, width := range []int{32, 64, 128} {
			t.Run(fmt.Sprint(p.A, "/", width), func(t *testing.T) {
				r := newRig(t, cudatest.Device(t, 90), 128)
				input, dot := operands(p.A, rows)
				m := r.tensorMap(driver.TensorMapSpec{ElementSize: 1, Dims: []int{32, rows}, Strides: []int{32}, Box: []int{width, rows}, Swizzle: width})
				full := r.barrier()
				r.first(func() {
					full.ArriveExpecting(rows * width)
					m.Load(r.Shared(), full, 32-width, 0) // the data ends each row
				})
				full.Wait(0)
				matrix := func(first int) ptx.Matrix {
					return ptx.SwizzledMatrix(r.Shared().At(first*width), width).At(width - 32)
				}
				sums := r.Registers(p.Accumulator(), p.N/2)
				r.BeginProducts()
				p.Warpgroup(sums, matrix(firstA), matrix(firstB), false)
				r.CommitProducts()
				r.AwaitProducts(0)
				r.emit(sums...)
				for i, got := range run[uint32](r, input, p.M*p.N) {
					thread, register := i/len(sums), i%len(sums)
					row, column := thread/32*16+thread%32/4+register&2*4, register/4*8+thread%4*2+register%2
					if want := dot(p, firstA+row, firstB+column); got != want {
						t.Fatalf("row %d, column %d: got %#x, want %#x", row, column, got, want)
					}
				}
			})
		}
	}
}

func TestIm2colRunsAcrossLinesAndImages(t *testing.T) {
	const c, w, h, n, pixels = 16, 5, 4, 2, 16 // a 3x3 filter with stride 2 and padding 1 gives 3x2 outputs
	r := newRig(t, cudatest.Device(t, 90), 32)
	m := r.tensorMap(driver.TensorMapSpec{
		ElementSize: 1, Dims: []int{c, w, h, n}, Strides: []int{c, c * w, c * w * h}, Steps: []int{1, 2, 2, 1},
		Channels: c, Pixels: pixels, Lower: []int{-1, -1}, Upper: []int{-1, -1},
	})
	full := r.barrier()
	r.first(func() {
		full.ArriveExpecting(c * pixels)
		m.LoadIm2col(r.Shared(), full, []ptx.Value{r.Var(ptx.U32, 2), r.Var(ptx.U32, 0)}, 0, 1, -1, 0)
	})
	full.Wait(0)
	r.copyWords(r.out, r.Shared(), c*pixels)
	input := randomBytes(c * w * h * n)
	for i, got := range run[[c]byte](r, input, pixels) {
		output, want := i+1, make([]byte, c)
		if x, y, image := output%3*2-1+2, output/3%2*2-1, output/6; x < w && y >= 0 && image < n {
			copy(want, input[((image*h+y)*w+x)*c:])
		}
		if !slices.Equal(got[:], want) {
			t.Errorf("pixel %d: got %v, want %v", i, got, want)
		}
	}
}
