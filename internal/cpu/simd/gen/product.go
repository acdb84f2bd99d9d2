package main

import (
	"fmt"

	"github.com/octane/octane/internal/tensor"
)

// product is a simd.Form: what a tile kernel does with a word of data and a word of weights.
type product string

const (
	floats      product = "Floats"
	pairs       product = "Pairs"
	narrowPairs product = "NarrowPairs"
	quads       product = "Quads"
	sums        product = "Sums"
	lanewise    product = "Lanewise"
	greatest    product = "Greatest"
	greatestS8  product = "GreatestInt8"
	greatestU8  product = "GreatestUint8"
)

var maxima = map[product]operation{greatest: maximum, greatestS8: maxInt8, greatestU8: maxUint8}

func (p product) isMaximum() bool {
	_, ok := maxima[p]
	return ok
}

func (p product) isInteger() bool { return p == pairs || p == narrowPairs || p == quads || p == sums }

// isLanewise reports whether each lane of the data feeds only its own sum.
func (p product) isLanewise() bool { return p == lanewise || p == sums || p.isMaximum() }

// tile is a block of sums that stays in registers.
type tile struct {
	*builder
	product       product
	height, width int // in rows and in vectors
	sums          [][]vector
}

// products emits a form's kernels: for each width, the tallest tile, and two for the rows that remain.
func (b *builder) products(p product) {
	for width := 1; width <= b.tileWidth; width++ {
		tallest := 6
		if 2*width <= b.tileWidth {
			tallest = 8
		}
		heights := []int{tallest, 4, 1}
		if p.isMaximum() {
			heights = []int{2, 1}
		}
		for _, height := range heights {
			t := tile{builder: b, product: p, height: height, width: width}
			b.define(fmt.Sprintf("%s_%dx%d", p, height, width), "Product", fmt.Sprintf("{%s, %d, %d}", p, height, width), t.emit)
		}
	}
}

func (t *tile) emit() {
	rows, initial, dst := t.local(t.Field("Rows")), t.local(t.Field("Initial")), t.local(t.Field("Dst"))
	residual := t.local(t.Field("Residual"))
	ahead, wordsEnd := t.pointer("Prefetch"), t.local(t.Field("Words"))
	t.Add(wordsEnd, t.Field("WordBytes"))
	t.repeat("tile", t.Field("Tiles"), func() {
		t.start(initial)
		data := t.locate(rows, t.height)
		word, weights := t.pointer("Words"), t.pointer("Weights")
		t.doWhile("word", word, unequal, wordsEnd, func() {
			t.step(data, word, weights)
			if !t.product.isLanewise() {
				for line := 0; line < t.width*t.vectorBytes(); line += 128 {
					t.Prefetch(at(ahead, line/2))
				}
				t.Add(ahead, t.Field("PrefetchStep"))
			}
			t.Add(weights, t.Field("WeightStep"))
			t.Add(word, 8)
		})
		if !t.product.isMaximum() {
			t.when("scale", t.Field("Scale"), unequal, 0, t.scale)
			for _, as := range t.residualTypes() {
				t.when("residual", t.Field("Ending.ResidualType"), equal, typeNumber(as), func() { t.addResidual(as, residual) })
			}
			t.when("clamp", t.Field("Ending.Clamps"), unequal, 0, t.bound)
		}
		t.store(dst)
	})
}

func typeNumber(t element) int {
	return int(map[element]tensor.DType{f32: tensor.Float32, s8: tensor.Int8, u8: tensor.Uint8}[t])
}

func (t *tile) residualTypes() []element {
	if t.product.isInteger() {
		return []element{u8, s8}
	}
	return []element{f32}
}

func (t *tile) addResidual(as element, cursor scalar) {
	factor := t.SplatField("Ending.Factor")
	t.eachWantedSum(cursor, "ResidualStride", as, func(sum vector, place address) {
		t.Accumulate(lanewise, sum, t.loadFloat(as, place), factor)
	})
}

// eachWantedSum walks the tile and a matrix that may end within the last vector.
func (t *tile) eachWantedSum(cursor scalar, stride string, as element, visit func(sum vector, place address)) {
	masked, last := t.Masking("LastLanes"), t.width-1
	t.eachRowOfSums(cursor, stride, func(sums []vector, place scalar) {
		for column, sum := range sums[:last] {
			visit(sum, at(place, column*t.lanes*as.size()))
		}
		masked(func() { visit(sums[last], at(place, last*t.lanes*as.size())) })
	})
}

func (t *tile) store(cursor scalar) {
	done := t.NewLabel("stored")
	for _, as := range t.residualTypes() {
		if !as.isCode() {
			continue
		}
		t.when("codes", t.Field("Ending.CodeType"), equal, typeNumber(as), func() {
			masked := t.Masking("Columns")
			t.eachRowOfSums(cursor, "DstStride", func(sums []vector, place scalar) {
				for _, sum := range sums {
					t.Update(sum, toInt)
				}
				masked(func() { t.StoreCodes(as, at(place, 0), sums) })
			})
			t.Jump(done)
		})
	}
	t.eachWantedSum(cursor, "DstStride", f32, func(sum vector, place address) { t.Store(f32, place, sum) })
	t.Mark(done)
}

func (t *tile) start(initial scalar) {
	t.sums = make([][]vector, t.height)
	for row := range t.sums {
		t.sums[row] = make([]vector, t.width)
	}
	t.eachRowOfSums(initial, "InitialStride", func(sums []vector, place scalar) {
		for column := range sums {
			sums[column] = t.Load(f32, at(place, column*t.vectorBytes()))
		}
	})
}

// eachRowOfSums walks the tile and a matrix together, and leaves cursor below the tile.
func (t *tile) eachRowOfSums(cursor scalar, stride string, visit func(sums []vector, place scalar)) {
	place := t.register(cursor)
	for _, row := range t.sums {
		visit(row, place)
		t.Add(place, t.Field(stride))
	}
	t.Move(cursor, place)
}

// locate returns where count rows of Data start, by the offsets at cursor, which it advances.
func (b *builder) locate(cursor scalar, count int) []scalar {
	offsets, data := b.register(cursor), make([]scalar, count)
	for row := range data {
		data[row] = b.Register()
		b.Fetch(data[row], at(offsets, 8*row))
		b.Add(data[row], b.Field("Data"))
	}
	b.Add(cursor, 8*count)
	return data
}

// step takes in one word of each row.
func (t *tile) step(data []scalar, word, weights scalar) {
	offset := t.Register()
	t.Fetch(offset, at(word, 0))
	w := t.loadWeights(weights)
	for row, line := range t.sums {
		place := address{base: data[row], index: offset, scale: 1}
		if !t.product.isLanewise() {
			x := t.Word(t.product, place)
			for column, sum := range line {
				t.Accumulate(t.product, sum, x, w[column])
			}
			continue
		}
		for column, sum := range line {
			place.offset = column * t.vectorBytes()
			switch x := t.Load(f32, place); t.product {
			case lanewise:
				t.Accumulate(lanewise, sum, x, w[column])
			case sums:
				t.Update(sum, addInt, x)
			default:
				t.Update(sum, maxima[t.product], x)
			}
		}
	}
}

func (t *tile) loadWeights(weights scalar) []vector {
	w := make([]vector, t.width)
	for column := range w {
		switch {
		case t.product == narrowPairs:
			w[column] = t.Load(bytePairs, at(weights, column*t.vectorBytes()/2))
		case !t.product.isMaximum() && t.product != sums:
			w[column] = t.Load(f32, at(weights, column*t.vectorBytes()))
		}
	}
	return w
}

func (t *tile) scale() {
	scales, biases := t.pointer("Scale"), t.pointer("Bias")
	for column := range t.width {
		scale, bias := t.Load(f32, at(scales, column*t.vectorBytes())), t.Load(f32, at(biases, column*t.vectorBytes()))
		for _, row := range t.sums {
			if t.product.isInteger() {
				t.Update(row[column], toFloat)
			}
			t.Update(row[column], fma, scale, bias)
		}
	}
}

func (t *tile) bound() {
	lo, hi := t.SplatField("Ending.Lo"), t.SplatField("Ending.Hi")
	for _, row := range t.sums {
		for _, sum := range row {
			t.Update(sum, atLeast, lo)
			t.Update(sum, atMost, hi)
		}
	}
}
