package main

// images emits the kernels of simd/image.go.
func (b *builder) images() {
	b.weigh()
	b.colour()
}

// pixelByte drops the fraction bits of a fixed-point value, and limits it to a byte.
func (b *builder) pixelByte(v vector, fraction int) vector {
	return b.Apply(toInt, b.clamp(b.Apply(toFloat, b.Shift(shiftRight, v, fraction)), b.Bits(0), b.number(255)))
}

func (b *builder) weigh() {
	const fraction = 22
	b.defineBlock("weigh", func() {
		r := &row{builder: b, types: []element{u8, u8}, starts: []scalar{b.pointer("Dst"), b.Register()}}
		r.eachVector(func() {
			sum, weight := b.Bits(1<<(fraction-1)), b.pointer("Table")
			b.Move(r.starts[1], b.Field("A"))
			b.repeat("tap", b.Field("Rows"), func() {
				b.Update(sum, addInt, b.Apply(mulInt, r.load(1), b.Splat(at(weight, 0))))
				b.Add(r.starts[1], b.Field("AStride"))
				b.Add(weight, 4)
			})
			r.store(b.pixelByte(sum, fraction))
		})
	})
}

func (b *builder) colour() {
	const fraction = 16
	b.defineBlock("colour", func() {
		table := b.pointer("Table")
		b.eachRow([]element{s32, u8, u8, u8}, func(r *row) {
			r.eachVector(func() {
				pixel, samples := b.Bits(0xff<<24), []vector{r.load(1), r.load(2), r.load(3)}
				for channel := range 3 {
					sum := b.Splat(at(table, 16*channel))
					for i, sample := range samples {
						b.Update(sum, addInt, b.Apply(mulInt, sample, b.Splat(at(table, 16*channel+4+4*i))))
					}
					b.Update(pixel, or, b.Shift(shiftLeft, b.pixelByte(sum, fraction), 8*channel))
				}
				r.store(pixel)
			})
		})
	})
}
