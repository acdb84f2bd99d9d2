package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// lines emits the kernels of simd.Line.
func (b *builder) lines() {
	for _, types := range [][2]element{{f32, f32}, {f16, f16}, {f16, f32}, {u8, u8}, {u8, s8}, {u8, f32}, {s8, u8}, {s8, s8}, {s8, f32}} {
		for _, side := range []int{3, 5} {
			for stride := 1; stride <= 2 && (side == 3 || types[1] == f32); stride++ {
				(&line{builder: b, product: lanewise, from: types[0], to: types[1], side: side, stride: stride}).define()
			}
		}
	}
	for _, t := range []element{f32, f16} {
		for _, window := range [][2]int{{2, 2}, {3, 1}, {3, 2}, {5, 1}} {
			(&line{builder: b, product: greatest, from: t, to: t, side: window[0], stride: window[1]}).define()
		}
	}
}

func (l *line) define() {
	name := fmt.Sprintf("%s_line%d_by%d_%s_%s", strings.ToLower(string(l.product)), l.side, l.stride, l.from, l.to)
	l.builder.define(name, "Line", strconv.Quote(name), l.emit)
}

func (l *line) identity() vector {
	if l.product == greatest {
		return l.number(math.Inf(-1))
	}
	return l.Bits(0)
}

// line slides a square window along its rows. It reads each column once, and adds it to every output that it is part of.
type line struct {
	*builder
	product      product
	from, to     element
	side, stride int

	rows   []scalar
	column scalar         // its offset in bytes
	table  scalar         // a row each of scales and biases, and one for each tap
	kept   map[int]vector // the rows of the table that stay in registers
	bounds []vector
	sums   []vector // of the outputs that are under way, the oldest first
}

func (l *line) emit() {
	l.table = l.pointer("Table")
	for i := range l.side {
		l.rows = append(l.rows, l.pointer(fmt.Sprint("Row", i)))
	}
	if l.hasRoom(4) {
		l.bounds = []vector{l.SplatField("Lo"), l.SplatField("Hi")}
	}
	dst := l.local(l.Field("Dst"))
	l.repeat("vector", l.Field("Vectors"), func() {
		l.slide(l.register(dst))
		for _, row := range l.rows {
			l.Add(row, l.lanes*l.from.size())
		}
		l.Add(dst, l.lanes*l.to.size())
		l.Add(l.table, l.Field("TableStep"))
	})
}

// hasRoom reports whether the registers hold the weights and some more values.
func (l *line) hasRoom(more int) bool {
	const temporaries = 3
	return l.side*l.side+l.side+temporaries+more <= l.registers
}

func (l *line) slide(dst scalar) {
	l.column, l.kept = l.pointer("First"), map[int]vector{}
	for i := range 2 + l.side*l.side {
		if l.product == lanewise && (l.hasRoom(4) || i >= 2 && l.hasRoom(0)) {
			l.kept[i] = l.tableRow(i)
		}
	}
	for range (l.side + l.stride - 1) / l.stride {
		l.sums = append(l.sums, l.identity())
	}
	for tap := range l.side - l.stride {
		l.take(tap)
	}
	left := l.pointer("Outputs")
	l.doWhile("output", 0, less, left, func() {
		for tap := l.side - l.stride; tap < l.side; tap++ {
			l.take(tap)
		}
		l.store(dst)
		l.Add(dst, l.Field("DstPitch"))
		l.Add(left, -1)
	})
}

func (l *line) tableRow(i int) vector {
	if v, ok := l.kept[i]; ok {
		return v
	}
	return l.Load(f32, at(l.table, i*l.vectorBytes()))
}

func (l *line) bound(i int) vector {
	if l.bounds == nil {
		return l.SplatField([]string{"Lo", "Hi"}[i])
	}
	return l.bounds[i]
}

// take reads the next column, unless it is padding. It is the given tap of the oldest output.
func (l *line) take(tap int) {
	l.when("column", l.column, below, l.Field("Bytes"), func() {
		var column bundle
		for i, row := range l.rows {
			column = append(column, l.loadFloat(l.from, address{base: row, index: l.column, scale: 1}))
			for output := 0; output*l.stride <= tap && l.product == lanewise; output++ {
				l.Accumulate(lanewise, l.sums[output], column[i], l.tableRow(2+i*l.side+tap-output*l.stride))
			}
		}
		if l.product == greatest {
			top := l.merge(maximum, column)
			for _, sum := range l.sums[:tap/l.stride+1] {
				l.Update(sum, maximum, top)
			}
		}
	})
	l.Add(l.column, l.Field("Pitch"))
}

func (l *line) store(dst scalar) {
	y := l.sums[0]
	if l.product == lanewise {
		l.Update(y, fma, l.tableRow(0), l.tableRow(1))
	}
	l.Update(y, atLeast, l.bound(0))
	l.Update(y, atMost, l.bound(1))
	if l.to.isCode() {
		l.Update(y, toInt)
	}
	l.Store(l.to, at(dst, 0), y)
	last := len(l.sums) - 1
	for i := range last {
		l.Update(l.sums[i], replace, l.sums[i+1])
	}
	l.Update(l.sums[last], replace, l.identity())
}
