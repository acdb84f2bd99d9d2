package simd

import "unsafe"

// Strided is a matrix with any distances, in bytes, between its rows and between its columns.
type Strided struct {
	Start       unsafe.Pointer
	Row, Column int
}

// From returns the part of m that starts at a row and a column.
func (m Strided) From(row, column int) Strided {
	m.Start = unsafe.Add(m.Start, row*m.Row+column*m.Column)
	return m
}

// Transposed exchanges rows and columns.
func (m Strided) Transposed() Strided { return Strided{m.Start, m.Column, m.Row} }

// Mover copies between Strided matrices.
type Mover struct {
	size, lanes                        int
	copy, transpose, splat, interleave Kernel
}

// Mover returns a Mover for elements of the given size.
func (s *Set) Mover(size int) *Mover {
	m := &Mover{size: size, lanes: s.Lanes, copy: s.Copy(size)}
	switch size {
	case 1:
		m.interleave = s.blocks["interleave1"]
	case 4:
		m.transpose, m.splat, m.interleave = s.blocks["transpose"], s.blocks["splat"], s.blocks["interleave4"]
	}
	return m
}

// Move copies rows x columns elements. It uses b as scratch.
func (m *Mover) Move(b *Block, dst, src Strided, rows, columns int) {
	if columns == 1 || dst.Column != m.size && dst.Row == m.size {
		dst, src, rows, columns = dst.Transposed(), src.Transposed(), columns, rows
	}
	b.Rows, b.Columns, b.Dst, b.DstStride, b.A, b.AStride = rows, columns, dst.Start, dst.Row, src.Start, src.Row
	switch dense := dst.Column == m.size; {
	case dense && src.Column == m.size:
		m.copy(b)
	case dense && src.Column == 0 && m.splat != nil:
		m.splat(b)
	case dense && src.Row == m.size && m.transpose != nil && min(rows, columns) >= m.lanes:
		m.mirror(b, dst, src, rows, columns)
	case dense && src.Row == m.size && m.interleave != nil && columns == 3 && dst.Row == 3*m.size:
		if done := m.pixels(b, dst, src.Transposed(), rows); done < rows {
			m.each(dst.From(done, 0), src.From(done, 0), rows-done, columns)
		}
	default:
		m.each(dst, src, rows, columns)
	}
}

// mirror covers the edges with squares that overlap their neighbours.
func (m *Mover) mirror(b *Block, dst, src Strided, rows, columns int) {
	spans := func(n int) [2][2]int {
		return [2][2]int{{0, n &^ (m.lanes - 1)}, {n - m.lanes, min(n&(m.lanes-1), 1) * m.lanes}}
	}
	for _, r := range spans(rows) {
		for _, c := range spans(columns) {
			if r[1] > 0 && c[1] > 0 {
				b.Rows, b.Columns, b.Dst, b.A, b.AStride = r[1], c[1], dst.From(r[0], c[0]).Start, src.From(r[0], c[0]).Start, src.Column
				m.transpose(b)
			}
		}
	}
}

func (m *Mover) each(dst, src Strided, rows, columns int) {
	if columns < min(rows, 8) {
		dst, src, rows, columns = dst.Transposed(), src.Transposed(), columns, rows
	}
	switch m.size {
	case 1:
		moveEach[uint8](dst, src, rows, columns)
	case 2:
		moveEach[uint16](dst, src, rows, columns)
	case 4:
		moveEach[uint32](dst, src, rows, columns)
	default:
		moveEach[uint64](dst, src, rows, columns)
	}
}

func moveEach[T any](dst, src Strided, rows, columns int) {
	for i := range rows {
		to, from := i*dst.Row, i*src.Row
		for range columns {
			*(*T)(unsafe.Add(dst.Start, to)) = *(*T)(unsafe.Add(src.Start, from))
			to, from = to+dst.Column, from+src.Column
		}
	}
}

// pixels turns the three planes of a colour image into pixels, as far as whole vectors go, and returns how many.
func (m *Mover) pixels(b *Block, dst, src Strided, count int) int {
	b.Columns = count * m.size / 4 &^ (m.lanes - 1)
	b.Rows, b.Dst, b.A, b.B, b.C = 1, dst.Start, src.Start, src.From(1, 0).Start, src.From(2, 0).Start
	m.interleave(b)
	return b.Columns * 4 / m.size
}
