package main

import (
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"io"

	"golang.org/x/image/colornames"
	"golang.org/x/image/font"
	"golang.org/x/image/font/basicfont"
	"golang.org/x/image/math/fixed"

	"github.com/octane/octane/internal/atomicfile"
)

var palette = []color.RGBA{colornames.Yellow, colornames.Lime, colornames.Cyan, colornames.Orange, colornames.Violet, colornames.White}

type canvas struct{ *image.RGBA }

func newCanvas(picture image.Image) canvas {
	c := canvas{image.NewRGBA(image.Rectangle{Max: picture.Bounds().Size()})}
	draw.Draw(c, c.Rect, picture, picture.Bounds().Min, draw.Src)
	return c
}

// mark outlines a detection, labels it and returns its place in pixels.
func (c canvas) mark(d detection, label string) image.Rectangle {
	const thickness = 2
	width, height, face := float64(c.Rect.Dx()), float64(c.Rect.Dy()), basicfont.Face7x13
	outer := image.Rect(int(d.box[0]*width), int(d.box[1]*height), int(d.box[2]*width), int(d.box[3]*height)).Intersect(c.Rect)
	inner := outer.Inset(thickness)
	for _, part := range []image.Rectangle{
		{outer.Min, image.Pt(outer.Max.X, inner.Min.Y)}, {outer.Min, image.Pt(inner.Min.X, outer.Max.Y)},
		{image.Pt(outer.Min.X, inner.Max.Y), outer.Max}, {image.Pt(inner.Max.X, outer.Min.Y), outer.Max},
		{outer.Min, inner.Min.Add(image.Pt(font.MeasureString(face, label).Ceil(), face.Height))},
	} {
		draw.Draw(c, part, image.NewUniform(palette[d.class%len(palette)]), image.Point{}, draw.Src)
	}
	pen := font.Drawer{Dst: c, Src: image.Black, Face: face, Dot: fixed.P(inner.Min.X, inner.Min.Y+face.Ascent)}
	pen.DrawString(label)
	return outer
}

func (c canvas) save(path string) error {
	return atomicfile.Write(path, func(w io.Writer) error { return png.Encode(w, c.RGBA) })
}
