package preprocess

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	_ "image/gif" // each of these registers its formats
	_ "image/jpeg"
	_ "image/png"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	_ "github.com/kovidgoyal/imaging/netpbm" // so do these
	_ "golang.org/x/image/bmp"
	_ "golang.org/x/image/tiff"
	_ "golang.org/x/image/webp"
)

// MaxFileSize limits an image file, in bytes.
const MaxFileSize = 1 << 29

var extensions = strings.Fields(".jpg .jpeg .jpe .jfif .png .bmp .gif .tif .tiff .webp .ppm .pgm .pbm .pnm")

// IsImageName reports whether a file's name is that of an image that Open reads.
func IsImageName(name string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(name)))
}

// Open reads an image file, as Decode does.
func Open(path string) (image.Image, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	img, err := Decode(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return img, nil
}

// Decode reads a JPEG, PNG, WebP, TIFF, BMP, GIF or Netpbm image with 8 bits a channel, and
// turns it upright by its EXIF orientation. Like Pillow, it applies no colour profile.
func Decode(r io.Reader) (image.Image, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > MaxFileSize {
		return nil, fmt.Errorf("the image file is larger than %d bytes", MaxFileSize)
	}
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if errors.Is(err, image.ErrFormat) {
		return nil, errors.New("not a JPEG, PNG, WebP, TIFF, BMP, GIF or Netpbm image")
	}
	if err != nil {
		return nil, damaged(err)
	}
	if err := checkSize(config.Height, config.Width); err != nil {
		return nil, err
	}
	pixels, err := decodePixels(data)
	if err != nil {
		return nil, damaged(err)
	}
	return upright(pixels, orientation(exifOf(data, format))), nil
}

func damaged(err error) error {
	return fmt.Errorf("the image is damaged, cut off or of an unsupported kind: %w", err)
}

func decodePixels(data []byte) (pixels *image.NRGBA, err error) {
	// Not all of the decoders check a header against the pixels that follow it.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	img, format, err := image.Decode(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if withAlpha, ok := img.(*image.NYCbCrA); ok {
		img = &withAlpha.YCbCr
	}
	if planes, ok := img.(*image.YCbCr); ok && format == "webp" {
		return fromYCbCr(planes, studioRange), nil
	}
	return toNRGBA(img), nil
}
