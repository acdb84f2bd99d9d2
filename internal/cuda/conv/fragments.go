package conv

import (
	"github.com/octane/octane/internal/cuda/ptx"
)

// fragments finishes a thread's share of a tile that tensor cores computed. The tile
// is cut into spans of columns, in each of which the thread has one run of each of its rows.
type fragments struct {
	*epilogue
	rows        []row
	spans, done int
	spare       int               // registers that can take operands
	loaded      [][][][]ptx.Value // by span and row
}

// beginFragments loads as many operands as fit in the spare registers, which hides their latency behind the products.
// Rows 2i and 2i+1 are those of the i-th block of sums. Their channel is the tile's first column plus Run*(lane%4).
func (e *epilogue) beginFragments(rows []row, columns, spare int) *fragments {
	f := &fragments{epilogue: e, rows: rows, spans: columns / (quad * e.Run), spare: spare}
	f.loadAhead(0)
	return f
}

func (f *fragments) loadAhead(needed int) {
	registers := len(f.rows) * f.operandRegisters()
	for span := len(f.loaded); span < f.spans && (span < needed || registers <= f.spare); span++ {
		runs := make([][][]ptx.Value, len(f.rows))
		for i, r := range f.rows {
			runs[i] = f.load(r, span*quad*f.Run)
		}
		f.loaded, f.spare = append(f.loaded, runs), f.spare-registers
	}
}

// supply gives the next run of the only operand, which was computed rather than loaded.
func (f *fragments) supply(row, _ int, words []ptx.Value) {
	if row == 0 {
		f.loaded = append(f.loaded, make([][][]ptx.Value, len(f.rows)))
	}
	f.loaded[len(f.loaded)-1][row] = [][]ptx.Value{words}
}

// finishAll stores blocks of sums that are laid out as ptx.Product.Warpgroup says.
// The table's address is that of the tile's first column, plus 16*(lane%4).
func (f *fragments) finishAll(sums [][]ptx.Value, table ptx.Address) {
	f.eachRun(sums, table, func(i, offset int, words []ptx.Value) { f.store(f.rows[i], offset, words) })
}

// eachRun computes the words of each row's runs, in as many of the remaining spans as the sums cover.
func (f *fragments) eachRun(sums [][]ptx.Value, table ptx.Address, use func(row, offset int, words []ptx.Value)) {
	covered := len(sums[0]) / (2 * f.Run)
	freed := f.operandRegisters()
	if f.done+covered == f.spans {
		freed += f.Run // the sums are not needed again
	}
	for span := range covered {
		f.loadAhead(f.done + 1)
		offset := f.done * quad * f.Run
		factors := f.spanFactors(table, f.done)
		for i := range f.rows {
			use(i, offset, f.compute(runOf(sums[i/2], span, i%2, f.Run), factors, f.loaded[f.done][i]))
		}
		f.done, f.spare = f.done+1, f.spare+len(f.rows)*freed
	}
}

// holdFactors keeps the table of a tile in registers from here on. A load of it takes shared
// memory as long as four bytes of each result would, and the tensor cores need that time.
func (e *epilogue) holdFactors(table ptx.Address, columns int) {
	for span := range columns / (quad * e.Run) {
		e.held = append(e.held, e.spanFactors(table, span))
	}
}

func (e *epilogue) spanFactors(table ptx.Address, span int) []ptx.Value {
	if span < len(e.held) {
		return e.held[span]
	}
	return e.loadFactors(table.At(span*quad*e.Run*factorBytes), 8*factorBytes)
}

// factorRegisters is what holdFactors takes.
func (f finish) factorRegisters(columns int) int {
	if f.Scaled {
		return columns / 2
	}
	return columns / 4
}

// runOf picks out of a block of sums the run that a span has in the upper or the lower row.
func runOf(sums []ptx.Value, span, half, run int) (values []ptx.Value) {
	for pair := range run / 2 {
		values = append(values, sums[2*span*run+4*pair+2*half:][:2]...)
	}
	return values
}
