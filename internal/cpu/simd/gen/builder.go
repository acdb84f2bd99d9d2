package main

import "math"

// builder adds structured control and shorthand to a machine, and lists the functions made with it.
type builder struct {
	machine
	target
	entries []entry
	bundled int // how many vectors the row kernels take at once
}

// entry is a generated function and its place in a table of package simd.
type entry struct{ function, argument, key string }

func (b *builder) define(name, argument, key string, body func()) {
	name = b.name + "_" + name
	b.entries = append(b.entries, entry{name, argument, key})
	b.Function(name, argument, body)
}

// bundling has the row kernels that emit makes take several vectors at once.
func (b *builder) bundling(emit func()) {
	b.bundled = b.registers / 8
	emit()
	b.bundled = 1
}

func (b *builder) vectorBytes() int { return 4 * b.lanes }

func (b *builder) register(initial scalar) scalar {
	r := b.Register()
	b.Move(r, initial)
	return r
}

func (b *builder) local(initial scalar) scalar {
	l := b.Local()
	b.Move(l, initial)
	return l
}

// pointer loads a field into a register.
func (b *builder) pointer(field string) scalar { return b.register(b.Field(field)) }

// repeat runs body count times, and at least once.
func (b *builder) repeat(name string, count scalar, body func()) {
	left := b.local(count)
	b.doWhile(name, 0, less, left, func() {
		body()
		b.Add(left, -1)
	})
}

func (b *builder) doWhile(name string, x scalar, c condition, y scalar, body func()) {
	top := b.NewLabel(name)
	b.Mark(top)
	body()
	b.JumpIf(x, c, y, top)
}

func (b *builder) while(name string, x scalar, c condition, y scalar, body func()) {
	b.when(name, x, c, y, func() { b.doWhile(name, x, c, y, body) })
}

func (b *builder) when(name string, x scalar, c condition, y scalar, body func()) {
	skip := b.NewLabel("after_" + name)
	b.JumpIf(x, c^1, y, skip)
	body()
	b.Mark(skip)
}

func (b *builder) number(v float64) vector { return b.Bits(math.Float32bits(float32(v))) }

func (b *builder) clamp(v, lo, hi vector) vector { return b.Apply(atMost, b.Apply(atLeast, v, lo), hi) }

// loadFloat reads elements of any type as float32.
func (b *builder) loadFloat(t element, from address) vector {
	v := b.Load(t, from)
	if t == f32 || t == f16 {
		return v
	}
	return b.Apply(toFloat, v)
}
