package cuda

import (
	"github.com/octane/octane/internal/backend"
	"github.com/octane/octane/internal/cuda/driver"
	"github.com/octane/octane/internal/plan"
	"github.com/octane/octane/internal/tensor"
)

// evaluate runs a step that has no kernel on the host, between the stream's earlier and later work.
func (d *device) evaluate(step *plan.Step, f *frame, s driver.Stream) error {
	copies := map[*plan.Buffer][]byte{}
	for _, v := range step.Views() { // the results too: a view may be only a part of its buffer
		switch b := v.Buffer; {
		case b.Kind == plan.Constant:
			copies[b] = b.Const.Bytes()
		case copies[b] == nil:
			if err := backend.CheckHostMemory(b.Bytes); err != nil {
				return err
			}
			copies[b] = tensor.New(tensor.Uint8, tensor.Shape{b.Bytes}).Bytes()
			if err := d.gpu.Download(copies[b], f.address(b), s); err != nil {
				return err
			}
		}
	}
	if err := d.gpu.Synchronize(s); err != nil {
		return err
	}
	if err := step.Eval(func(b *plan.Buffer) []byte { return copies[b] }); err != nil {
		return err
	}
	for _, v := range step.Out {
		if err := d.gpu.Upload(f.address(v.Buffer), copies[v.Buffer], s); err != nil {
			return err
		}
	}
	return nil
}
