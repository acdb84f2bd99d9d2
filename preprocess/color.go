package preprocess

import (
	"image"
	"image/color"
	"image/draw"

	"github.com/octane/octane/internal/cpu/simd"
)

// toNRGBA keeps the colour under transparent pixels, as Pillow's convert("RGB") does.
func toNRGBA(img image.Image) *image.NRGBA {
	bounds := img.Bounds()
	switch src := img.(type) {
	case *image.NRGBA:
		return src
	case *image.YCbCr:
		return fromYCbCr(src, fullRange)
	case *image.Gray, *image.CMYK:
		opaque := image.NewRGBA(bounds) // the type that draw is fast for
		draw.Draw(opaque, bounds, src, bounds.Min, draw.Src)
		return (*image.NRGBA)(opaque)
	case *image.RGBA:
		if src.Opaque() {
			return (*image.NRGBA)(src)
		}
	}
	out := image.NewNRGBA(bounds)
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		for x := bounds.Min.X; x < bounds.Max.X; x++ {
			if c, ok := img.At(x, y).(color.NRGBA64); ok {
				out.SetNRGBA(x, y, color.NRGBA{uint8(c.R >> 8), uint8(c.G >> 8), uint8(c.B >> 8), uint8(c.A >> 8)})
			} else {
				out.Set(x, y, img.At(x, y))
			}
		}
	}
	return out
}

// toGrey puts the luma in the first channel.
func toGrey(src *image.NRGBA) *image.NRGBA {
	out := image.NewNRGBA(src.Rect)
	for y := range src.Rect.Dy() {
		for x := range src.Rect.Dx() {
			p := src.Pix[y*src.Stride+4*x:][:3]
			out.Pix[y*out.Stride+4*x] = uint8((19595*uint32(p[0]) + 38470*uint32(p[1]) + 7471*uint32(p[2]) + 1<<15) >> 16)
		}
	}
	return out
}

// yCbCrMatrix converts BT.601 to RGB. Its factors have 16 fraction bits.
type yCbCrMatrix struct{ black, luma, crRed, cbGreen, crGreen, cbBlue int32 }

var (
	fullRange   = yCbCrMatrix{0, 65536, 91881, 22554, 46802, 116130}   // JPEG
	studioRange = yCbCrMatrix{16, 76309, 104597, 25675, 53279, 132201} // WebP
)

// fromYCbCr interpolates halved chroma as libjpeg and libwebp do, where Go would repeat it.
func fromYCbCr(src *image.YCbCr, m yCbCrMatrix) *image.NRGBA {
	bounds := src.Rect
	out := image.NewNRGBA(bounds)
	cb, cr, spare := make([]uint8, bounds.Dx()), make([]uint8, bounds.Dx()), make([]uint16, bounds.Dx()+4)
	grey := 1<<15 - m.black*m.luma
	matrix := []simd.ColourMatrix{{
		{grey - 128*m.crRed, m.luma, 0, m.crRed},
		{grey + 128*(m.cbGreen+m.crGreen), m.luma, -m.cbGreen, -m.crGreen},
		{grey - 128*m.cbBlue, m.luma, m.cbBlue, 0},
	}}
	convert, block := simd.Available()[0].Named(simd.Colour), simd.Block{Rows: 1, Columns: len(cb), Table: address(matrix)}
	for y := bounds.Min.Y; y < bounds.Max.Y && len(cb) > 0; y++ {
		upsample(cb, spare, src, src.Cb, y)
		upsample(cr, spare, src, src.Cr, y)
		block.Dst, block.A = address(out.Pix[out.PixOffset(bounds.Min.X, y):]), address(src.Y[src.YOffset(bounds.Min.X, y):][:len(cb)])
		block.B, block.C = address(cb), address(cr)
		convert(&block)
	}
	return out
}

// upsample fills row y of a chroma plane at full resolution. Along a halved axis, a pixel takes
// three parts of the sample that covers it and one part of the next nearest.
func upsample(row []uint8, spare []uint16, src *image.YCbCr, plane []uint8, y int) {
	left, ratio := src.Rect.Min.X, src.SubsampleRatio
	other := y
	if ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio440 {
		other = min(max(y-1+y&1*2, src.Rect.Min.Y), src.Rect.Max.Y-1)
	}
	near, far := plane[src.COffset(left, y):], plane[src.COffset(left, other):]
	column := func(i int) uint16 { return 3*uint16(near[i]) + uint16(far[i]) }
	if ratio != image.YCbCrSubsampleRatio420 && ratio != image.YCbCrSubsampleRatio422 {
		for x := range row {
			row[x] = uint8((column(src.COffset(left+x, src.Rect.Min.Y)) + 2) >> 2)
		}
		return
	}
	count := src.COffset(src.Rect.Max.X-1, src.Rect.Min.Y) + 1
	columns := spare[:count+2] // with the ends repeated
	for i := range count {
		columns[i+1] = column(i)
	}
	columns[0], columns[count+1] = columns[1], columns[count]
	for x := range row {
		i, odd := (left+x)/2-left/2, (left+x)&1
		row[x] = uint8((3*columns[i+1] + columns[i+2*odd] + 8 - uint16(odd)) >> 4)
	}
}
