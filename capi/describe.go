package main

// #include "bridge.h"
import "C"

import (
	"encoding/json"
	"unsafe"

	"github.com/octane/octane"
	"github.com/octane/octane/internal/tensor"
)

// network is a model or an engine.
type network interface {
	Inputs() []octane.Port
	Outputs() []octane.Port
	Info() octane.Info
}

// described is a network with its ports in C's memory.
type described struct {
	network
	inputs, outputs []C.octane_tensor
}

func describe(n network) *described {
	return &described{n, newPorts(n.Inputs()), newPorts(n.Outputs())}
}

func newPorts(ports []octane.Port) []C.octane_tensor {
	tensors := make([]C.octane_tensor, len(ports))
	tensors = unsafe.Slice((*C.octane_tensor)(duplicate(tensor.Reinterpret[byte](tensors))), len(ports))
	for i, p := range ports {
		setPort(&tensors[i], p.DType, p.Shape)
		tensors[i].name, tensors[i].bytes = C.CString(p.Name), C.size_t(max(p.Bytes(), 0))
	}
	return tensors
}

func (d *described) Close() error {
	for _, tensors := range [][]C.octane_tensor{d.inputs, d.outputs} {
		for _, t := range tensors {
			C.free(unsafe.Pointer(t.name))
		}
		C.free(unsafe.Pointer(unsafe.SliceData(tensors)))
	}
	if e, ok := d.network.(*octane.Engine); ok {
		return e.Close()
	}
	return nil
}

func findDescribed(handle C.octane_handle) *described {
	return find[*described](handle, "a model or an engine")
}

func listPorts(tensors []C.octane_tensor, ports **C.const_tensor, count *C.size_t) {
	*required(ports, "ports"), *required(count, "count") = unsafe.SliceData(tensors), C.size_t(len(tensors))
}

//export octane_inputs
func octane_inputs(handle C.octane_handle, ports **C.const_tensor, count *C.size_t) C.octane_status {
	return guard(func() { listPorts(findDescribed(handle).inputs, ports, count) })
}

//export octane_outputs
func octane_outputs(handle C.octane_handle, ports **C.const_tensor, count *C.size_t) C.octane_status {
	return guard(func() { listPorts(findDescribed(handle).outputs, ports, count) })
}

//export octane_describe
func octane_describe(handle C.octane_handle, to *C.octane_bytes) C.octane_status {
	return guard(func() {
		if handle == 0 {
			give(to, must(json.Marshal(describeLibrary())))
		} else {
			give(to, must(json.Marshal(describeNetwork(findDescribed(handle).network))))
		}
	})
}

func describeLibrary() any {
	devices, err := octane.Devices()
	about := map[string]any{"version": octane.Version(), "devices": devices}
	if err != nil {
		about["gpu_error"] = err.Error()
	}
	return about
}

func describeNetwork(n network) any {
	about := struct {
		Inputs  []octane.Port  `json:"inputs"`
		Outputs []octane.Port  `json:"outputs"`
		Device  *octane.Device `json:"device,omitempty"`
		Summary string         `json:"summary,omitempty"`
		octane.Info
	}{Inputs: n.Inputs(), Outputs: n.Outputs(), Info: n.Info()}
	if e, ok := n.(*octane.Engine); ok {
		about.Device = new(e.Device())
	}
	if about.Report != nil {
		about.Summary = about.Report.String()
	}
	return about
}
