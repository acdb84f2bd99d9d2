package main

// #include "bridge.h"
import "C"

import (
	"context"
	"io"
	"slices"
	"sync"

	"github.com/octane/octane"
)

// runner is a context that remembers its shapes, so that a run with the last one's does little besides.
type runner struct {
	*octane.Context
	device octane.Device

	mu              sync.Mutex
	inputs, outputs side          // the inputs have the shapes that were set
	results         []octane.Port // the outputs for those shapes, before any run; nil until they are needed
	given, wanted   []*C.octane_tensor
	tensors         []*octane.Tensor
}

//export octane_context_create
func octane_context_create(engine C.octane_engine, to *C.octane_context) C.octane_status {
	return create(to, func() io.Closer {
		e := findEngine(engine)
		r := &runner{Context: must(e.NewContext()), device: e.Device(), inputs: side{"input", e.Inputs()}, outputs: side{"output", e.Outputs()}}
		r.tensors = make([]*octane.Tensor, len(r.inputs.ports)+len(r.outputs.ports))
		return r
	})
}

func withRunner(handle C.octane_context, body func(*runner)) C.octane_status {
	return guard(func() {
		r := find[*runner](handle, "a context")
		r.mu.Lock()
		defer r.mu.Unlock()
		body(r)
	})
}

// setShapes takes the shapes of the inputs that were given.
func (r *runner) setShapes() {
	for i, t := range r.given {
		if t == nil {
			continue
		}
		shape, err := shapeOf(t)
		r.inputs.check(i, err)
		if port := &r.inputs.ports[i]; !shape.Equal(port.Shape) {
			shape = slices.Clone(shape)
			check(r.SetShape(port.Name, shape))
			port.Shape, r.results = shape, nil
		}
	}
}

func (r *runner) prepare() {
	if r.results == nil {
		r.results = must(r.Outputs(context.Background()))
	}
}

func (r *runner) begin(inputs *C.octane_tensor, inputCount C.size_t, outputs *C.octane_tensor, outputCount C.size_t) {
	r.given, r.wanted = r.inputs.matchAll(r.given, inputs, inputCount), r.outputs.matchAll(r.wanted, outputs, outputCount)
	r.setShapes()
	r.prepare()
}

//export octane_run
func octane_run(handle C.octane_context, inputs *C.const_tensor, inputCount C.size_t, outputs *C.octane_tensor, outputCount C.size_t) C.octane_status {
	return withRunner(handle, func(r *runner) {
		r.begin(inputs, inputCount, outputs, outputCount)
		defer clear(r.tensors)
		in, out := r.tensors[:len(r.given)], r.tensors[len(r.given):]
		var err error
		for i, t := range r.given {
			in[i], err = wrap(t)
			r.inputs.check(i, err)
		}
		for i, t := range r.wanted {
			if r.fillsInPlace(i) {
				out[i], err = wrapAs(t, r.results[i])
				r.outputs.check(i, err)
			}
		}
		check(r.Run(context.Background(), in, out))
		r.deliver(out)
	})
}

func (r *runner) fillsInPlace(output int) bool {
	return r.wanted[output].data != nil && r.results[output].Shape.Static()
}

// deliver describes the results, and copies those that were not computed in the caller's memory.
func (r *runner) deliver(results []*octane.Tensor) {
	for i, t := range r.wanted {
		if t.data != nil && !r.fillsInPlace(i) {
			to, err := wrapAs(t, octane.Port{DType: results[i].DType(), Shape: results[i].Shape()})
			r.outputs.check(i, err)
			copy(to.Bytes(), results[i].Bytes())
		}
	}
	for i, t := range r.wanted {
		if setPort(t, results[i].DType(), results[i].Shape()); t.data == nil {
			t.data, t.bytes = duplicate(results[i].Bytes()), C.size_t(len(results[i].Bytes()))
		}
	}
}

//export octane_run_async
func octane_run_async(handle C.octane_context, stream C.octane_stream, inputs *C.const_tensor, inputCount C.size_t,
	outputs *C.octane_tensor, outputCount C.size_t,
) C.octane_status {
	return withRunner(handle, func(r *runner) {
		r.begin(inputs, inputCount, outputs, outputCount)
		for i, t := range r.given {
			dtype, err := dtypeOf(t._type)
			r.inputs.check(i, err)
			r.bindPointer(r.inputs, i, r.inputs.ports[i].Name, t, dtype)
		}
		for i, t := range r.wanted {
			name := r.results[i].Name
			if slices.ContainsFunc(r.inputs.ports, func(p octane.Port) bool { return p.Name == name }) {
				name += ":output"
			}
			r.bindPointer(r.outputs, i, name, t, r.results[i].DType)
		}
		check(r.Enqueue(context.Background(), findStream(stream)))
		for i, p := range r.latest() {
			setPort(r.wanted[i], p.DType, p.Shape)
		}
	})
}

func (r *runner) bindPointer(s side, port int, name string, t *C.octane_tensor, dtype octane.DType) {
	b, err := r.device.WrapPointer(uint64(uintptr(t.data)), dtype, octane.Shape{size(t.bytes) / dtype.Size()})
	s.check(port, err)
	check(r.Bind(name, b))
}

// latest describes the outputs of the last run that was enqueued.
func (r *runner) latest() []octane.Port {
	if r.prepare(); slices.ContainsFunc(r.results, func(p octane.Port) bool { return !p.Shape.Static() }) {
		return must(r.Outputs(context.Background()))
	}
	return r.results
}

//export octane_set_shapes
func octane_set_shapes(handle C.octane_context, inputs *C.const_tensor, count C.size_t) C.octane_status {
	return withRunner(handle, func(r *runner) {
		r.given = r.inputs.match(r.given, inputs, count)
		r.setShapes()
	})
}

//export octane_get_shapes
func octane_get_shapes(handle C.octane_context, outputs *C.octane_tensor, count C.size_t) C.octane_status {
	return withRunner(handle, func(r *runner) {
		r.wanted = r.outputs.match(r.wanted, outputs, count)
		for i, p := range r.latest() {
			if t := r.wanted[i]; t != nil {
				setPort(t, p.DType, p.Shape)
				t.bytes = C.size_t(max(p.Bytes(), 0))
			}
		}
	})
}

//export octane_bind
func octane_bind(handle C.octane_context, name *C.const_char, buffer C.octane_buffer) C.octane_status {
	return withRunner(handle, func(r *runner) { check(r.Bind(text(name, "the name"), findBuffer(buffer))) })
}

//export octane_enqueue
func octane_enqueue(handle C.octane_context, stream C.octane_stream) C.octane_status {
	return withRunner(handle, func(r *runner) {
		r.prepare()
		check(r.Enqueue(context.Background(), findStream(stream)))
	})
}
