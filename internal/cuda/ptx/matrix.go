package ptx

import "fmt"

// Dot4 adds to sum the dot product of the four bytes in a and in b, whose types are U8 or S8.
func Dot4(sum, a Value, aType Type, b Value, bType Type) {
	sum.b.emit(opcode{"dp4a", aType.inRegister(), bType.inRegister()}, sum, a, b, sum)
}

// LoadMatrices reads 1, 2 or 4 matrices of 8 rows of 16 bytes. Lane i gives the
// address of row i%8 of matrix i/8, and gets bytes 4*(i%4) on of row i/4 of each.
func (a Address) LoadMatrices(count int, transposed bool) []Value {
	values, trans := a.base.b.Registers(U32, count), ""
	if transposed {
		trans = "trans"
	}
	a.base.b.emit(opcode{"ldmatrix.sync.aligned.m8n8", fmt.Sprint("x", count), trans, "shared.b16"}, vector(values), a)
	return values
}

// Product is the shape of a tensor-core instruction, and the types of its operands.
type Product struct {
	M, N, K int
	A, B    Type // U8, S8 or F16
}

// Accumulator is the type in which the product is summed.
func (p Product) Accumulator() Type {
	if p.A.IsFloat() {
		return F32
	}
	return S32
}

func (p Product) shape() string { return fmt.Sprintf("m%dn%dk%d", p.M, p.N, p.K) }

// Warp adds a warp's product of the fragments a and b to sums.
// Turing, which lacks the wider shapes, takes them in several instructions.
func (p Product) Warp(sums, a, b []Value) {
	turing, sum := sums[0].b.Arch == Turing, p.Accumulator()
	switch {
	case turing && len(b) == 2:
		p.K /= 2
		p.Warp(sums, a[:2], b[:1])
		p.Warp(sums, a[2:], b[1:])
	case turing && p.M == 16 && sum == S32:
		p.M /= 2
		p.Warp(sums[:2], a[:1], b)
		p.Warp(sums[2:], a[1:], b)
	default:
		sums[0].b.emit(opcode{"mma.sync.aligned", p.shape(), "row.col", sum, p.A, p.B, sum}, vector(sums), vector(a), vector(b), vector(sums))
	}
}

// Matrix locates an operand of a warpgroup's product in shared memory, with its rows along K.
type Matrix struct {
	low    Value // the address over 16, and the leading offset
	high   int
	across bool
}

// SwizzledMatrix is the matrix at a whose rows are 32, 64 or 128 bytes long, swizzled
// as the copy engine does. The swizzle follows the address, so a may be any row of a tile.
func SwizzledMatrix(a Address, rowBytes int) Matrix {
	mode := map[int]int{128: 1, 64: 2, 32: 3}[rowBytes]
	return Matrix{low: a.Value().And(0x3ffff).Shr(4), high: mode<<30 | 8*rowBytes>>4}
}

// Across is a swizzled float16 matrix, as the second operand, with a row for each K. The product is at most a row wide.
func (m Matrix) Across() Matrix { return Matrix{m.low, m.high, true} }

// Spaced is the matrix whose groups of eight rows start the given number of bytes apart.
func (m Matrix) Spaced(groupStride int) Matrix {
	return Matrix{m.low, m.high&^0x3fff | groupStride>>4, m.across}
}

// PlainMatrix is the matrix at a whose rows lie in pieces of 16 bytes. A piece follows the
// previous row's at once; the row's next piece is pieceStride bytes on, and eight rows take groupStride.
func PlainMatrix(a Address, pieceStride, groupStride int) Matrix {
	return Matrix{low: a.Value().And(0x3ffff).Shr(4).Or(pieceStride >> 4 << 16), high: groupStride >> 4}
}

// At is the matrix that starts a multiple of 16 bytes further on.
func (m Matrix) At(bytes int) Matrix { return Matrix{m.low.Add(bytes >> 4), m.high, m.across} }

// Index is the matrix that starts index*stride bytes further on, stride being a multiple of 16.
func (m Matrix) Index(index Value, stride int) Matrix {
	return Matrix{index.MulAdd(stride>>4, m.low), m.high, m.across}
}

func (m Matrix) descriptor() Value { return m.low.Join(m.low.b.Var(U32, m.high)) }

// Warpgroup starts the product of a and the transpose of b. It adds to sums, or else overwrites them.
// Register 4j+2h+e of sums holds row 16*(warp%4) + lane/4 + 8h, column 8j + 2*(lane%4) + e.
func (p Product) Warpgroup(sums []Value, a, b Matrix, accumulate bool) {
	p.warpgroup(sums, a.descriptor(), b, accumulate, 1, 1, 0, operand(U32, b.across))
}

// WarpgroupFromRegisters is Warpgroup with a in four registers, laid out as for Warp with M = 16.
func (p Product) WarpgroupFromRegisters(sums, a []Value, b Matrix, accumulate bool) {
	p.warpgroup(sums, vector(a), b, accumulate, 1, 1, operand(U32, b.across))
}

// The float forms also take the operands' signs, and whether to transpose those in shared memory.
func (p Product) warpgroup(sums []Value, a any, b Matrix, accumulate bool, floatOptions ...any) {
	operands := []any{vector(sums), a, b.descriptor(), operand(U32, accumulate)}
	if p.A.IsFloat() {
		operands = append(operands, floatOptions...)
	}
	b.low.b.emit(opcode{"wgmma.mma_async.sync.aligned", p.shape(), p.Accumulator(), p.A, p.B}, operands...)
}

// BeginProducts orders earlier uses of registers before the warpgroup products that follow.
func (b *Builder) BeginProducts() { b.emit(opcode{"wgmma.fence.sync.aligned"}) }

// CommitProducts closes a group of warpgroup products.
func (b *Builder) CommitProducts() { b.emit(opcode{"wgmma.commit_group.sync.aligned"}) }

// AwaitProducts waits until at most the given number of groups are still under way.
func (b *Builder) AwaitProducts(pending int) {
	b.emit(opcode{"wgmma.wait_group.sync.aligned"}, pending)
}
