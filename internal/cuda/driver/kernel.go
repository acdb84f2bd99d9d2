package driver

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unsafe"
)

var (
	cuLinkCreate        = declare("cuLinkCreate_v2")
	cuLinkAddData       = declare("cuLinkAddData_v2")
	cuLinkComplete      = declare("cuLinkComplete")
	cuLinkDestroy       = declare("cuLinkDestroy")
	cuModuleLoadData    = declare("cuModuleLoadData")
	cuModuleGetFunction = declare("cuModuleGetFunction")
	cuModuleUnload      = declare("cuModuleUnload")
	cuFuncSetAttribute  = declare("cuFuncSetAttribute")
	cuLaunchKernel      = declare("cuLaunchKernel")
	cuLaunchKernelEx    = declare("cuLaunchKernelEx")
)

const (
	jitErrorLog      = 5 // CU_JIT_ERROR_LOG_BUFFER
	jitErrorLogBytes = 6
	jitInputPTX      = 1

	functionDynamicShared = 8 // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES

	launchProgrammatic = 6 // CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
)

// Assemble uses the driver's linker, the only route that both runs in parallel and yields the machine code.
func (d *gpu) Assemble(ptx string) ([]byte, error) {
	f, err := d.enter()
	if err != nil {
		return nil, err
	}
	defer f.leave()

	job := &struct {
		options [2]int32
		values  [2]uintptr
		log     [8192]byte
	}{options: [2]int32{jitErrorLog, jitErrorLogBytes}}
	var pinner runtime.Pinner // the driver keeps all of job until cuLinkDestroy
	pinner.Pin(job)
	defer pinner.Unpin()
	job.values = [2]uintptr{uintptr(unsafe.Pointer(&job.log)), uintptr(len(job.log) - 1)}

	var state uintptr
	err = cuLinkCreate.call(uintptr(len(job.options)), uintptr(unsafe.Pointer(&job.options)),
		uintptr(unsafe.Pointer(&job.values)), uintptr(unsafe.Pointer(&state)))
	if err != nil {
		return nil, err
	}
	defer func() { _ = cuLinkDestroy.call(state) }()

	var image *byte
	var size int
	err = cuLinkAddData.call(state, jitInputPTX, uintptr(unsafe.Pointer(cString(ptx))), uintptr(len(ptx)+1), 0, 0, 0, 0)
	if err == nil {
		err = cuLinkComplete.call(state, uintptr(unsafe.Pointer(&image)), uintptr(unsafe.Pointer(&size)))
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(goString(&job.log[0])))
	}
	return bytes.Clone(unsafe.Slice(image, size)), nil
}

func (d *gpu) Load(image []byte, kernel string, sharedBytes int) (Module, Function, error) {
	var m Module
	var f Function
	if err := d.call(cuModuleLoadData, uintptr(unsafe.Pointer(&m)), uintptr(unsafe.Pointer(cString(string(image))))); err != nil {
		return 0, 0, err
	}
	err := d.call(cuModuleGetFunction, uintptr(unsafe.Pointer(&f)), uintptr(m), uintptr(unsafe.Pointer(cString(kernel))))
	if err == nil && sharedBytes > 0 {
		err = d.call(cuFuncSetAttribute, uintptr(f), functionDynamicShared, uintptr(sharedBytes))
	}
	if err != nil {
		return 0, 0, fmt.Errorf("kernel %s: %w", kernel, errors.Join(err, d.Unload(m)))
	}
	return m, f, nil
}

func (d *gpu) Unload(m Module) error { return d.call(cuModuleUnload, uintptr(m)) }

// launchAttribute is CUlaunchAttribute.
type launchAttribute struct {
	id, _ uint32
	value [16]uint32
}

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	grid, block [3]uint32
	sharedBytes uint32
	stream      Stream
	attributes  *launchAttribute
	count       uint32
}

func (d *gpu) Launch(l Launch, s Stream) error {
	params := make([]*byte, len(l.Params)+1)
	for i, param := range l.Params {
		params[i] = unsafe.SliceData(param)
	}
	if !l.Programmatic { // drivers before CUDA 11.8 have only this call
		return d.call(cuLaunchKernel, uintptr(l.Function), uintptr(l.Grid), 1, 1, uintptr(l.Block), 1, 1,
			uintptr(l.SharedBytes), uintptr(s), uintptr(unsafe.Pointer(&params[0])), 0)
	}
	config := &launchConfig{
		grid: [3]uint32{uint32(l.Grid), 1, 1}, block: [3]uint32{uint32(l.Block), 1, 1},
		sharedBytes: uint32(l.SharedBytes), stream: s,
		attributes: &launchAttribute{id: launchProgrammatic, value: [16]uint32{1}}, count: 1,
	}
	return d.call(cuLaunchKernelEx, uintptr(unsafe.Pointer(config)), uintptr(l.Function), uintptr(unsafe.Pointer(&params[0])), 0)
}
