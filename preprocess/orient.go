package preprocess

import (
	"bytes"
	"encoding/binary"
	"image"
	"slices"
)

var exifPrefix = []byte("Exif\x00\x00")

// exifOf returns the TIFF structure that holds an image's EXIF tags, or nil.
func exifOf(data []byte, format string) []byte {
	switch format {
	case "tiff":
		return data
	case "jpeg":
		const app1, startOfScan = 0xe1, 0xda
		for at := 2; at+4 < len(data) && data[at+1] != startOfScan; at += 2 + int(binary.BigEndian.Uint16(data[at+2:])) {
			if tags, ok := bytes.CutPrefix(data[at+4:], exifPrefix); ok && data[at+1] == app1 {
				return tags
			}
		}
	case "png":
		for at := 8; at+8 < len(data); at += 12 + int(binary.BigEndian.Uint32(data[at:])) {
			if string(data[at+4:at+8]) == "eXIf" {
				return data[at+8:]
			}
		}
	case "webp":
		for at := 12; at+8 < len(data); at += 8 + (int(binary.LittleEndian.Uint32(data[at+4:]))+1)&^1 {
			if string(data[at:at+4]) == "EXIF" {
				return bytes.TrimPrefix(data[at+8:], exifPrefix)
			}
		}
	}
	return nil
}

// orientation returns the EXIF orientation, or zero. It reads that one tag in place, so that
// damage to the others, which is common, costs nothing.
func orientation(tags []byte) int {
	const orientationTag, entrySize = 0x112, 12
	if len(tags) < 8 {
		return 0
	}
	var order binary.ByteOrder = binary.LittleEndian
	if tags[0] == 'M' {
		order = binary.BigEndian
	}
	directory := tags[min(int(order.Uint32(tags[4:])), len(tags)-2):]
	entries := directory[2:]
	for i := range min(int(order.Uint16(directory)), len(entries)/entrySize) {
		if entry := entries[i*entrySize:]; order.Uint16(entry) == orientationTag {
			return int(order.Uint16(entry[8:]))
		}
	}
	return 0
}

func upright(src *image.NRGBA, orientation int) *image.NRGBA {
	if orientation < 2 || orientation > 8 {
		return src
	}
	width, height := src.Rect.Dx(), src.Rect.Dy()
	start, xStep, yStep := 0, 4, src.Stride
	if orientation >= 5 {
		width, height, xStep, yStep = height, width, yStep, xStep
	}
	if slices.Contains([]int{2, 3, 6, 7}, orientation) {
		start, xStep = start+(width-1)*xStep, -xStep
	}
	if slices.Contains([]int{3, 4, 7, 8}, orientation) {
		start, yStep = start+(height-1)*yStep, -yStep
	}
	out := image.NewNRGBA(image.Rect(0, 0, width, height))
	for y := range height {
		for x := range width {
			*(*[4]uint8)(out.Pix[y*out.Stride+4*x:]) = [4]uint8(src.Pix[start+y*yStep+x*xStep:])
		}
	}
	return out
}
