package simd

import (
	"fmt"
	"unsafe"

	"github.com/octane/octane/internal/tensor"
)

// Line describes one line of a depthwise convolution's or a max pool's output, for adjacent vectors of channels.
// The kernel reads the input where it lies, and multiplies in float32. Distances are in bytes.
type Line struct {
	Row0, Row1, Row2, Row3, Row4 unsafe.Pointer // the lines of input, or of padding
	First                        int            // the first window's left edge; what lies outside 0 to Bytes is padding
	Bytes, Pitch                 int
	Table                        unsafe.Pointer // vectors of scales, of biases, and of each tap's weights
	TableStep, Vectors           int
	Dst                          unsafe.Pointer
	DstPitch, Outputs            int
	Lo, Hi                       float32 // within the range of a quantised result
}

// Rows returns the fields Row0 to Row4.
func (l *Line) Rows() *[5]unsafe.Pointer { return (*[5]unsafe.Pointer)(unsafe.Pointer(l)) }

// Line returns the kernel for Lanewise or Greatest, a square window and a stride along the line, or nil.
func (s *Set) Line(form Form, side, stride int, from, to tensor.DType) func(*Line) {
	return s.lines[fmt.Sprintf("%v_line%d_by%d_%v_%v", form, side, stride, from, to)]
}
