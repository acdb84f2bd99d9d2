package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/octane/octane/internal/tensor"
)

const (
	magic         = "\x93NUMPY"
	maxHeaderSize = 10000 // NumPy's own limit
	alignment     = 64
)

// codes are NumPy's names for the element types, without the byte order. It has none for bfloat16.
var codes = map[tensor.DType]string{
	tensor.Float16: "f2", tensor.Float32: "f4", tensor.Float64: "f8", tensor.Bool: "b1",
	tensor.Int8: "i1", tensor.Int16: "i2", tensor.Int32: "i4", tensor.Int64: "i8",
	tensor.Uint8: "u1", tensor.Uint16: "u2", tensor.Uint32: "u4", tensor.Uint64: "u8",
}

// The header is a Python dictionary with these three entries.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([^'"]*)['"]|\[)`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)
)

var errCutOff = errors.New("the file is cut off")

type header struct {
	dtype       tensor.DType
	shape       tensor.Shape
	bigEndian   bool
	columnMajor bool
}

func readHeader(r io.Reader) (header, error) {
	var start [len(magic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil || string(start[:len(magic)]) != magic {
		return header{}, errors.New("not a NumPy .npy or .npz file")
	}
	version := start[len(magic)]
	if version < 1 || version > 3 {
		return header{}, fmt.Errorf("version %d of the .npy format is not supported", version)
	}
	var length [4]byte // two bytes in version 1
	if _, err := io.ReadFull(r, length[:min(2*version, 4)]); err != nil {
		return header{}, errCutOff
	}
	size := binary.LittleEndian.Uint32(length[:])
	if size > maxHeaderSize {
		return header{}, fmt.Errorf("the header has %d bytes; the limit is %d", size, maxHeaderSize)
	}
	text := make([]byte, size)
	if _, err := io.ReadFull(r, text); err != nil {
		return header{}, errCutOff
	}
	return parseHeader(string(text))
}

func parseHeader(text string) (header, error) {
	descr, order, shape := descrEntry.FindStringSubmatch(text), orderEntry.FindStringSubmatch(text), shapeEntry.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return header{}, errors.New("the header is damaged")
	}
	h := header{bigEndian: descr[1] == ">", columnMajor: order[1] == "True"}
	for dtype, code := range codes {
		if code == descr[2] {
			h.dtype = dtype
		}
	}
	if !h.dtype.Valid() {
		return h, fmt.Errorf("NumPy type %q is not supported; save plain floats, integers or booleans", descr[1]+descr[2])
	}
	for digits := range strings.FieldsFuncSeq(shape[1], func(c rune) bool { return c < '0' || c > '9' }) {
		d, err := strconv.Atoi(digits)
		if err != nil {
			return h, fmt.Errorf("dimension %s is too large", digits)
		}
		h.shape = append(h.shape, d)
	}
	return h, h.shape.Check()
}

func encodeHeader(dtype tensor.DType, shape tensor.Shape) []byte {
	order := "<"
	if dtype.Size() == 1 {
		order = "|"
	}
	dimensions := strings.Join(strings.Fields(strings.Trim(fmt.Sprint([]int(shape)), "[]")), ", ")
	if len(shape) == 1 {
		dimensions += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, codes[dtype], dimensions)
	const start = magic + "\x01\x00"
	text += strings.Repeat(" ", alignment-1-(len(start)+2+len(text))%alignment) + "\n"
	return append(binary.LittleEndian.AppendUint16([]byte(start), uint16(len(text))), text...)
}
