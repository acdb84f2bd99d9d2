package octane

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/octane/octane/internal/graph"
	"github.com/octane/octane/internal/ops"
)

// shift adds "by" times its position to each element, and so depends on the layout. It misbehaves as "mode" says.
type shift struct{}

func (shift) Infer(attributes Attributes, inputs []Operand) ([]Operand, error) {
	switch attributes.Text("mode", "") {
	case "refuse":
		return nil, errors.New("not today")
	case "open":
		inputs[0].Shape[0] = Unknown
	}
	return inputs, nil
}

func (shift) Compute(attributes Attributes, inputs, outputs []*Tensor) error {
	if attributes.Text("mode", "") == "panic" && inputs[0].Float(0) > 100 {
		panic("too large")
	}
	for i := range inputs[0].Len() {
		outputs[0].SetFloat(i, inputs[0].Float(i)+float64(attributes.Float("by", 0))*float64(i))
	}
	return nil
}

// shiftWithKernel takes at most a block's worth of elements.
type shiftWithKernel struct{ shift }

const shiftPTX = `.version 6.0
.target sm_61
.address_size 64

.visible .entry shift(
	.param .b64 arg0,
	.param .b64 arg1,
	.param .b32 arg2
)
.maxntid 256,1,1
{
	.reg .b64 %rd<3>;
	.reg .b32 %r<4>;
	ld.param.u64 %rd0, [arg0];
	ld.param.u64 %rd1, [arg1];
	ld.param.f32 %r0, [arg2];
	mov.u32 %r1, %tid.x;
	mul.wide.u32 %rd2, %r1, 4;
	add.u64 %rd0, %rd0, %rd2;
	add.u64 %rd1, %rd1, %rd2;
	ld.global.f32 %r2, [%rd0];
	cvt.rn.f32.u32 %r3, %r1;
	fma.rn.f32 %r2, %r3, %r0, %r2;
	st.global.f32 [%rd1], %r2;
	ret;
}
`

func (shiftWithKernel) Kernel(attributes Attributes, inputs, _ []Operand) *Kernel {
	if inputs[0].Shape.Size() > 256 {
		return nil
	}
	return &Kernel{PTX: shiftPTX, Name: "shift", Blocks: 1, Threads: inputs[0].Shape.Size(), Words: []uint32{math.Float32bits(attributes.Float("by", 0))}}
}

var shiftsRegistered = errors.Join(RegisterOperator("test.Shift", shift{}), RegisterOperator("test.GPUShift", GPUOperator(shiftWithKernel{})))

// shifted puts the operator between convolutions, which would like it to work channels-last.
func shifted(name, mode string) (*graph.Graph, error) {
	return graph.Build(func(b *graph.Builder) {
		conv := func(x *graph.Value) *graph.Value {
			return b.Add(ops.Conv{Kernel: []int{1, 1}, Groups: 1}, x, b.Const(noise(1, 8, 8, 1, 1)), b.Const(noise(2, 8)))
		}
		x := conv(b.Input("image", Float32, Shape{Unknown, 8, 4, 4}))
		b.NodeName = "mine"
		x = b.Add(ops.Custom{Name: name, Attributes: Attributes{"by": {Floats: []float32{0.01}}, "mode": {Strings: []string{mode}}}}, x)
		b.NodeName = ""
		b.Output("y", conv(relu(b, x)))
	})
}

func TestCustomOperators(t *testing.T) {
	onEachDevice(t, func(r rig) {
		r.ok(shiftsRegistered)
		for _, name := range []string{"test.Shift", "test.GPUShift"} {
			m := &Model{graph: must(shifted(name, ""))}
			for tolerance, precision := range map[float64]Precision{floatError: FP32, int8Error: INT8} {
				built := r.build(m, BuildOptions{Precision: precision, Calibration: yielding(Tensors{"image": images(2)}, Tensors{"image": images(3)}), Method: MinMax})
				e := keep(r, must(LoadBytes(r.Context(), bytesOf(built), r.options())))
				for batch := 2; batch <= 3; batch++ {
					inputs := Tensors{"image": images(batch)}
					r.agree(m, inputs, must(e.Run(r.Context(), inputs)), tolerance)
					layers := must(e.Layers(r.Context(), inputs, 0))
					mine := layers[slices.IndexFunc(layers, func(l Layer) bool { return l.Operator == "Custom" })]
					if hasKernel := r.gpu != nil && name == "test.GPUShift" && batch == 2; mine.Host == hasKernel {
						r.Errorf("%s at batch %d: got %+v", name, batch, mine)
					}
				}
			}
		}
	})
}

func TestCustomOperatorsThatMisbehave(t *testing.T) {
	r := onCPU(t)
	r.refused(RegisterOperator("test.Shift", shift{}), "registered already")
	r.refused(RegisterOperator("test.Nil", nil), "needs a name and a definition")
	r.refused(errorOf(shifted("test.Shift", "refuse")), `node "mine"`, `"test.Shift"`, "not today")

	e := r.build(&Model{graph: must(shifted("test.Shift", "open"))}, BuildOptions{})
	r.refused(errorOf(e.Run(t.Context(), Tensors{"image": images(1)})), `node "mine"`, "output 0 cannot be")
	header, data := split(bytesOf(e))
	r.refused(errorOf(LoadBytes(t.Context(), seal(bytes.ReplaceAll(header, []byte("test."), []byte("other.")), data), r.options())),
		`"other.Shift"`, "RegisterOperator")

	m, x := &Model{graph: must(shifted("test.Shift", "panic"))}, images(1)
	e = r.build(m, BuildOptions{})
	x.SetFloat(0, 1e6*noise(1, 1).Float(0)) // the first weight, so that the product is positive
	r.refused(errorOf(e.Run(t.Context(), Tensors{"image": x})), `node "mine"`, "panic: too large")
	r.agree(m, Tensors{"image": images(1)}, must(e.Run(t.Context(), Tensors{"image": images(1)})), floatError)
}
