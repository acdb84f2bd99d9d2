package cpu

import (
	"slices"
	"unsafe"

	"github.com/octane/octane/internal/cpu/simd"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// staging describes the copy of a box's input that a kernel works on where it cannot read
// the input itself: padded, converted and with only the channels that it needs.
type staging struct {
	convert    simd.Kernel
	from, to   tensor.DType
	pad        []tensor.Bits // for all channels, or for each
	pixelBytes int
}

// patch is the input of a box, staged or where it lies.
type patch struct {
	boxing
	source  place
	size    int      // of the input's elements
	staging *staging // or nil
	layout  []patchAxis
	padding []byte // nil for zeros
	memory  local
}

// patchAxis holds one stretch of the input or, where the taps lie far apart, one for each tap.
type patchAxis struct {
	stretches, length int
	skip              int // in the input, between the pixels of a stretch
	pitch             int // in bytes, between the pixels of a stretch
	output, tap       int // in bytes, between neighbours
}

// stagedAxis lays out one axis of a staged box, whose steps are pitch bytes long.
func (b boxing) stagedAxis(axis, pitch int) patchAxis {
	a, outputs := &b.axes[axis], b.extent(axis)
	length := (outputs-1)*a.Stride + a.Extent()
	if outputs*a.Kernel < length && (a.Kernel == 1 || a.Dilation > 1) {
		return patchAxis{a.Kernel, outputs, a.Stride, pitch, pitch, outputs * pitch}
	}
	return patchAxis{1, length, 1, pitch, a.Stride * pitch, a.Dilation * pitch}
}

func (p patchAxis) bytes() int { return p.stretches * p.length * p.pitch }

// stagedSize returns the bytes of a staged box, and the lines that they come in.
func (b boxing) stagedSize(pixelBytes int) (bytes, lines int) {
	last := b.stagedAxis(len(b.axes)-1, pixelBytes)
	lines = last.stretches
	for axis := range len(b.axes) - 1 {
		lines = b.stagedAxis(axis, lines).bytes()
	}
	return lines * last.length * pixelBytes, lines
}

func (b *builder) patch(x plan.View, boxes boxing, s *staging) *patch {
	p := &patch{boxing: boxes, source: b.place(x), size: x.DType.Size(), staging: s}
	if s == nil {
		for _, a := range boxes.axes {
			p.layout = append(p.layout, patchAxis{output: a.Stride * a.stride, tap: a.Dilation * a.stride})
		}
		return p
	}
	bytes := s.pixelBytes
	p.layout = make([]patchAxis, len(boxes.axes))
	for axis := range slices.Backward(p.layout) {
		p.layout[axis] = boxes.stagedAxis(axis, bytes)
		bytes = p.layout[axis].bytes()
	}
	p.memory = b.reserve(bytes + cacheLine) // the last word may reach past the last pixel
	if slices.ContainsFunc(s.pad, func(bits tensor.Bits) bool { return bits != 0 }) {
		pixel := tensor.New(s.to, tensor.Shape{len(s.pad)})
		for c, bits := range s.pad {
			pixel.SetBits(c, bits)
		}
		p.padding = slices.Repeat(pixel.Bytes(), tileColumns/len(s.pad))
	}
	return p
}

// outputOffsets lists where each pixel's window starts.
func (p *patch) outputOffsets() []int {
	outputs := make(axes, len(p.layout))
	for i, a := range p.layout {
		outputs[i] = axis{p.extent(i), a.output}
	}
	return outputs.offsets()
}

// tapOffsets lists where each tap lies in a window.
func (p *patch) tapOffsets() []int {
	taps := make(axes, len(p.layout))
	for i, a := range p.layout {
		taps[i] = axis{p.axes[i].Kernel, a.tap}
	}
	return taps.offsets()
}

// load returns where some channels of a box's input start.
func (p *patch) load(t *thread, box *box, channels span) unsafe.Pointer {
	offset := channels.first * p.size
	if p.staging != nil {
		p.stage(t, box, 0, t.local(p.memory), offset, channels.count, true)
		return t.local(p.memory)
	}
	for axis, a := range p.layout {
		offset += box[axis].first * a.output
	}
	return t.at(p.source, offset)
}

// stage fills the patch along one axis and those after it, with padding alone unless inside is set.
func (p *patch) stage(t *thread, box *box, axis int, dst unsafe.Pointer, offset, channels int, inside bool) {
	a, l := &p.axes[axis], &p.layout[axis]
	length := l.length - (p.extent(axis)-box[axis].count)*a.Stride/l.skip
	for stretch := range l.stretches {
		first, line := box[axis].first*a.Stride-a.Before+stretch*a.Dilation, unsafe.Add(dst, stretch*l.length*l.pitch)
		var from, to int // the pixels that are in the input
		if inside {
			from = min(length, plan.CeilDiv(max(-first, 0), l.skip))
			to = max(from, min(length, plan.CeilDiv(max(a.In-first, 0), l.skip)))
		}
		if axis < len(p.axes)-1 {
			for i := range length {
				p.stage(t, box, axis+1, unsafe.Add(line, i*l.pitch), offset+(first+i*l.skip)*a.stride, channels, from <= i && i < to)
			}
			continue
		}
		bytes := sliceAt[byte](line, length*l.pitch)
		p.fill(bytes[:from*l.pitch])
		p.fill(bytes[to*l.pitch:])
		if from < to {
			src := simd.Strided{Start: t.at(p.source, offset+(first+from*l.skip)*a.stride), Row: l.skip * a.stride}
			p.staging.copy(t, unsafe.Add(line, from*l.pitch), src, to-from, channels)
		}
	}
}

func (p *patch) fill(line []byte) {
	if p.padding == nil {
		clear(line)
		return
	}
	for len(line) > 0 {
		line = line[copy(line, p.padding):]
	}
}

func (s *staging) copy(t *thread, dst unsafe.Pointer, src simd.Strided, pixels, channels int) {
	if s.pixelBytes == channels*s.to.Size() && src.Row == channels*s.from.Size() {
		pixels, channels = 1, pixels*channels
	}
	t.unary(s.convert, simd.Strided{Start: dst, Row: s.pixelBytes}, src, pixels, channels)
}
