package quant

import (
	"encoding/base64"
	"math"
	"slices"

	"github.com/octane/octane/internal/tensor"
)

// maxHalf is the greatest finite float16.
const maxHalf = 65504

// Coding says what 8-bit codes stand for: (code - Zero) * Scale.
type Coding struct {
	Type tensor.DType `json:"type"`
	// Scale and Zero hold one number, or one for each position along Axis. Zero may be empty.
	Axis  int    `json:"axis"`
	Scale packed `json:"scale"`
	Zero  packed `json:"zero,omitempty"`
}

// packed numbers are stored as their bytes: an engine has tens of thousands, and must load quickly.
type packed []float32

func (p packed) MarshalText() ([]byte, error) {
	return base64.StdEncoding.AppendEncode(nil, tensor.Reinterpret[byte](p)), nil
}

func (p *packed) UnmarshalText(text []byte) error {
	bytes, err := base64.StdEncoding.AppendDecode(nil, text)
	*p = make(packed, len(bytes)/4)
	copy(tensor.Reinterpret[byte](*p), bytes)
	return err
}

func (c *Coding) scale(channel int) float64 { return float64(c.Scale[channel%len(c.Scale)]) }

func (c *Coding) zero(channel int) float64 {
	if len(c.Zero) == 0 {
		return 0
	}
	return float64(c.Zero[channel%len(c.Zero)])
}

// count is the number of channels that may differ.
func (c *Coding) count() int { return max(len(c.Scale), len(c.Zero)) }

// each evaluates f for every channel.
func (c *Coding) each(f func(channel int) float64) []float32 { return tabulate(c.count(), f) }

// suits reports whether the coding varies along no other axis than the given one.
func (c *Coding) suits(ch channels) bool {
	return c.count() == 1 || ch == channels{axis: c.Axis, count: c.count()}
}

// bounds returns the least and the greatest code.
func (c *Coding) bounds() (lo, hi float64) {
	if !c.Type.IsQuantized() {
		return math.Inf(-1), math.Inf(1)
	}
	least, greatest := c.Type.Limits()
	return float64(least), float64(greatest)
}

// codeType is the type for a tensor's codes, and the code that stands for the end of its range.
func codeType(signed bool) (tensor.DType, float64) {
	if signed {
		return tensor.Int8, math.MaxInt8
	}
	return tensor.Uint8, math.MaxUint8
}

func tabulate(count int, f func(i int) float64) []float32 {
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(f(i))
	}
	return values
}

// common returns the value that all have, rounding errors aside.
func common(values []float32) (float32, bool) {
	first := values[0]
	differs := func(v float32) bool {
		return v != first && !(math.Abs(float64(v-first)) <= 1e-5*math.Abs(float64(first)))
	}
	return first, !slices.ContainsFunc(values, differs)
}

// peak is the greatest magnitude, or NaN if any value is.
func peak(values []float32) float32 {
	var greatest uint32
	for _, bits := range tensor.Reinterpret[uint32](values) {
		greatest = max(greatest, bits&math.MaxInt32)
	}
	return math.Float32frombits(greatest)
}

func square(x float64) float64 { return x * x }
