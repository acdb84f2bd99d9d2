package preprocess

import (
	"image"
	"image/color"
	"image/draw"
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
	cb, cr := make([]int32, bounds.Dx()), make([]int32, bounds.Dx())
	for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
		upsample(cb, src, src.Cb, y)
		upsample(cr, src, src.Cr, y)
		row := out.Pix[out.PixOffset(bounds.Min.X, y):]
		for x, luma := range src.Y[src.YOffset(bounds.Min.X, y):][:len(cb)] {
			grey, u, v := (int32(luma)-m.black)*m.luma+1<<15, cb[x]-128, cr[x]-128
			p := row[4*x:][:4]
			p[0] = clamp((grey + m.crRed*v) >> 16)
			p[1] = clamp((grey - m.cbGreen*u - m.crGreen*v) >> 16)
			p[2] = clamp((grey + m.cbBlue*u) >> 16)
			p[3] = 255
		}
	}
	return out
}

// upsample fills row y of a chroma plane at full resolution. Along a halved axis, a pixel takes
// three parts of the sample that covers it and one part of the next nearest.
func upsample(row []int32, src *image.YCbCr, plane []uint8, y int) {
	left, ratio := src.Rect.Min.X, src.SubsampleRatio
	other := y
	if ratio == image.YCbCrSubsampleRatio420 || ratio == image.YCbCrSubsampleRatio440 {
		other = min(max(y-1+y&1*2, src.Rect.Min.Y), src.Rect.Max.Y-1)
	}
	near, far := plane[src.COffset(left, y):], plane[src.COffset(left, other):]
	column := func(i int) int32 { return 3*int32(near[i]) + int32(far[i]) }
	if ratio != image.YCbCrSubsampleRatio420 && ratio != image.YCbCrSubsampleRatio422 {
		for x := range row {
			row[x] = (column(src.COffset(left+x, src.Rect.Min.Y)) + 2) >> 2
		}
		return
	}
	last := src.COffset(src.Rect.Max.X-1, src.Rect.Min.Y)
	for x := range row {
		i, odd := (left+x)/2-left/2, (left+x)&1
		row[x] = (3*column(i) + column(min(max(i-1+2*odd, 0), last)) + 8 - int32(odd)) >> 4
	}
}
